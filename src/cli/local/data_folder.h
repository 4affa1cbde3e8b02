#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "cli/local/system.h"

namespace walferry::cli {

// Makes the local ClickHouse's folder if need be, and keeps other processes out of it for as long
// as the result lives. Throws kConfig if one is in there, or if other users cannot be shut out.
[[nodiscard]] Descriptor lock_data_folder(const std::filesystem::path& folder);

// The password of the folder's server, which is made if there is none. The caller holds the lock.
[[nodiscard]] std::string ensure_password(const std::filesystem::path& folder);

// A server as its clients need to know it.
struct ServerAddress {
  std::string url;  // Safe to print.
  bool has_password = true;
};

// Notes the server in the lock, for other commands to find.
void announce_server(const Descriptor& lock, const ServerAddress& server);
// The server that holds the folder now, if one does.
[[nodiscard]] std::optional<ServerAddress> announced_server(const std::filesystem::path& folder);
// A destination URL for the folder's server. It holds the password.
[[nodiscard]] std::string url_with_login(const ServerAddress& server,
                                         const std::filesystem::path& folder);

// A sentence and a shell command, which tell the owner how to query without showing the password.
[[nodiscard]] std::string how_to_query(const ServerAddress& server,
                                       const std::filesystem::path& folder);

}  // namespace walferry::cli
