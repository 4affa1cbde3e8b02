#pragma once

#include <filesystem>
#include <string>

namespace walferry::cli {

// Returns a configuration like `config_file`, under which the engine asks the user `default` for
// `password` on every port. Other users are kept. It is good for one start, in this process.
[[nodiscard]] std::filesystem::path require_password(const std::string& password,
                                                     const std::filesystem::path& data_folder,
                                                     const std::filesystem::path& config_file);

}  // namespace walferry::cli
