#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "config/config.h"

// From a file or from flags to a checked Config. Everything here throws kConfig.
namespace walferry {

// What the command line says. Empty means not given.
struct ConfigFlags {
  std::string file;
  // These take the place of a file.
  std::vector<std::string> sources;
  std::vector<std::string> tables;
  std::vector<std::string> exclude_tables;
  std::string publication;
  std::string destination;
  std::string name;
  // These also override a file.
  std::string mode;
  std::string on_gap;
  std::string max_retained_wal;
  std::string sync_interval;
  std::string listen;
  std::string dogstatsd;
  std::string data;
  std::string log_level;
  std::string log_format;
};

// -c, $WALFERRY_CONFIG, ./walferry.toml or /etc/walferry/walferry.toml; none with --source.
[[nodiscard]] std::optional<std::string> find_config_file(const ConfigFlags& flags);

[[nodiscard]] Config load_config(const ConfigFlags& flags);

// These read one setting each, so that asking a running walferry takes none of its passwords.
// With no file they give the default.
[[nodiscard]] std::string load_listen(const ConfigFlags& flags);
[[nodiscard]] std::string load_token(const ConfigFlags& flags);
// None if neither a file nor a flag says which walferry is meant.
[[nodiscard]] std::optional<std::string> load_name(const ConfigFlags& flags);

// Applies --log-level and --log-format, so that they hold for mistakes in the file too.
void configure_logging(const ConfigFlags& flags);

// The keys and sections that differ and that a running process cannot take up.
[[nodiscard]] std::vector<std::string_view> changes_needing_restart(const Config& running,
                                                                    const Config& wanted);

}  // namespace walferry
