#pragma once

#include <string>
#include <variant>
#include <vector>

#include "config/load.h"
#include "observe/client.h"
#include "status/status.h"

namespace walferry::cli {

// A walferry that is at work, as its listener described it.
struct Running {
  observe::Client client;
  std::string status_json;
  PipelineStatus status;

  // As choose_sources.
  [[nodiscard]] std::vector<SourceStatus> sources(const std::vector<std::string>& names) const;
};

struct NotRunning {
  std::string reason;
};

// Asks at the address that the flags or the file give.
[[nodiscard]] std::variant<Running, NotRunning> find_running(const ConfigFlags& flags);

// For going to the servers themselves. Throws why nothing is running, if there is no configuration
// to go by either.
[[nodiscard]] Config load_config_instead(const ConfigFlags& flags, const NotRunning& absent);

}  // namespace walferry::cli
