#pragma once

#include <chrono>
#include <string>
#include <variant>
#include <vector>

#include "cli/command.h"
#include "observe/api.h"

// Finding the walferry that a command is meant for.
namespace walferry::cli {

// A walferry that is at work, as its listener described it.
struct Running {
  observe::Client client;
  std::string status_json;
  PipelineStatus status;

  // As choose_sources.
  [[nodiscard]] std::vector<SourceStatus> sources(const std::vector<std::string>& names) const {
    if (status.sources.empty()) fail(Fault::kTransient, "walferry is still starting; try again");
    return choose_sources(status.sources, names);
  }
};

struct NotRunning {
  std::string reason;
};

// Then a file that happens to be there says nothing of which walferry is meant.
[[nodiscard]] inline bool names_only_an_address(const ConfigFlags& flags) {
  return !flags.listen.empty() && flags.file.empty() && flags.sources.empty();
}

// Asks at the address that the flags or the file give.
[[nodiscard]] std::variant<Running, NotRunning> find_running(
    const ConfigFlags& flags, std::chrono::milliseconds timeout = std::chrono::seconds(30));

// For going to the servers themselves. Throws why nothing is running, if there is no configuration
// to go by either.
[[nodiscard]] Config load_config_instead(const ConfigFlags& flags, const NotRunning& absent);

}  // namespace walferry::cli
