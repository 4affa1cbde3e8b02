#pragma once

#include <filesystem>
#include <string>
#include <vector>

// ClickHouse's engine, which its makers publish as the library libchdb.so.
namespace walferry::cli {

// Throws kConfig, saying how to get it, if it is not installed.
[[nodiscard]] std::filesystem::path find_engine();

// Loads the engine and runs clickhouse-local with these arguments until its queries end.
void run_engine(const std::filesystem::path& library, std::vector<std::string> arguments);

// Returns a configuration like `config_file`, under which the engine asks the user `default` for
// `password` on every port. Other users are kept. It is good for one start, in this process.
[[nodiscard]] std::filesystem::path require_password(const std::string& password,
                                                     const std::filesystem::path& data_folder,
                                                     const std::filesystem::path& config_file);

// The engine runs as clickhouse-local, which ends the process when an exception escapes from a
// connection's thread. A client that hangs up in mid-request can cause that, and a real server just
// drops the connection. If the loaded library is the pinned build, this makes it do the same.
// Returns whether it did.
[[nodiscard]] bool tolerate_broken_connections(void* library);

}  // namespace walferry::cli
