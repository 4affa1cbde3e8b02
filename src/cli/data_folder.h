#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "cli/system.h"

namespace walferry::cli {

// Makes the local ClickHouse's folder if need be, and keeps other processes out of it for as long
// as the result lives. Throws kConfig if one is in there.
[[nodiscard]] Descriptor lock_data_folder(const std::filesystem::path& folder);

// Notes the server's URL in the lock, for other commands to find.
void announce_url(const Descriptor& lock, const std::string& url);
// The URL of the server that holds the folder now, if one does.
[[nodiscard]] std::optional<std::string> announced_url(const std::filesystem::path& folder);

}  // namespace walferry::cli
