#include <algorithm>
#include <chrono>

#include "admin/offline.h"
#include "cli/command.h"
#include "cli/destination_handle.h"
#include "cli/running.h"
#include "observe/status_text.h"

namespace walferry::cli {
namespace {

// A server that has gone silent must not keep the other side from being shown.
constexpr std::chrono::milliseconds kLongestWait{10'000};

}  // namespace

int status_command(Arguments& arguments) {
  ConfigFlags flags;
  bool json = false;
  arguments.setup_options(flags);
  arguments.listen_option(flags);
  arguments.flag("--json", "Print one JSON document, for scripts", json);
  arguments.example("walferry status -c walferry.toml");
  arguments.example("walferry status --json | jq '.sources[].slot.retained_bytes'");
  arguments.parse();

  const auto found = find_running(flags);
  if (const auto* running = std::get_if<Running>(&found)) {
    fmt::print("{}", json ? running->status_json + "\n" : observe::status_text(running->status));
    return kExitDone;
  }
  const auto& absent = std::get<NotRunning>(found);
  Config config = load_config_instead(flags, absent);
  config.stream.timeout = std::min(config.stream.timeout, kLongestWait);
  config.destination.timeout = std::min(config.destination.timeout, kLongestWait);
  DestinationIfUp destination(config);
  PipelineStatus status = admin::stored_status(config, destination.get());
  status.destination = destination.address();
  if (destination.get() == nullptr) status.destination_error = destination.error();
  if (json) {
    fmt::print("{}\n", observe::status_to_json(status, false));
  } else {
    fmt::print("{}\nThis is from the slots and the stored progress, because {}.\n",
               observe::status_text(status), absent.reason);
  }
  return kExitDone;
}

}  // namespace walferry::cli
