#pragma once

#include <filesystem>

#include "cli/system.h"

namespace walferry::cli {

// Makes the local ClickHouse's folder if need be, and keeps other processes out of it for as long
// as the result lives. Throws kConfig if one is in there.
[[nodiscard]] Descriptor lock_data_folder(const std::filesystem::path& folder);

}  // namespace walferry::cli
