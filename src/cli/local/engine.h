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

}  // namespace walferry::cli
