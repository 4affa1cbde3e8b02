#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace walferry::cli {

// Makes the engine ask the user `default` for `password`, on every port, and returns the settings
// that do so, for the engine's command line. None of them holds the password. Other users that
// `config_file` defines are kept. Call it before the process has a second thread.
[[nodiscard]] std::vector<std::string> require_password(const std::string& password,
                                                        const std::filesystem::path& data_folder,
                                                        const std::filesystem::path& config_file);

}  // namespace walferry::cli
