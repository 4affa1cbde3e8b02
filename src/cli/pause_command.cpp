#include <algorithm>
#include <chrono>
#include <string>
#include <thread>
#include <variant>
#include <vector>

#include "admin/offline.h"
#include "base/log.h"
#include "cli/command.h"
#include "cli/destination_handle.h"
#include "cli/running.h"
#include "observe/printable.h"
#include "status/advice.h"

// `pause` and `resume`.
namespace walferry::cli {
namespace {

using observe::printable;

int store_paused(const Config& config, const std::vector<std::string>& names, bool pause) {
  const std::vector<SourceConfig> sources = choose_sources(config.sources, names);
  DestinationHandle handle(config, DestinationHandle::IfInUse::kShare);
  handle.destination().connect();
  for (const SourceConfig& source : sources) {
    for_source(source.name, [&] {
      admin::change_requests(config, source, handle.destination(),
                             [&](Requests& requests) { requests.paused = pause; });
    });
    fmt::print("{}: {} when walferry next runs\n", printable(source.name),
               pause ? "stays paused" : "resumes");
  }
  return kExitDone;
}

// Says so, if it has.
bool has_paused(const SourceStatus& source) {
  const std::string resume = printable(command_for("resume", source.name));
  if (source.state == SourceState::kPaused &&
      std::ranges::count(source.queued, Order{Order::Action::kPause}) == 0) {
    fmt::print("{}: paused; its WAL is retained until {}\n", printable(source.name), resume);
    return true;
  }
  if (source.state != SourceState::kStopped) return false;
  fmt::print("{}: has stopped already; the pause is queued until it goes on, or until {}\n",
             printable(source.name), resume);
  return true;
}

// Returns whether they all have paused, which they do once their writes have landed.
bool await_pauses(const observe::Client& client, std::vector<std::string> names,
                  std::chrono::milliseconds timeout) {
  const auto deadline = Clock::now() + timeout;
  for (; !names.empty(); std::this_thread::sleep_for(std::chrono::milliseconds(25))) {
    const std::optional<std::string> json = client.status();
    if (!json) fail(Fault::kTransient, "walferry has ended before it had paused; pause it again");
    const PipelineStatus status = observe::status_from_json(*json);
    const bool late = Clock::now() >= deadline;
    for (const SourceStatus& source : status.sources) {
      if (std::ranges::count(names, source.name) == 0) continue;
      if (has_paused(source)) {
        std::erase(names, source.name);
      } else if (late) {
        const std::string& cause = source.error.empty() ? status.destination_error : source.error;
        log::error("{}: not paused yet: {}. The pause stays queued, and {} takes it back",
                   source.name, cause.empty() ? "its last writes have not landed" : cause,
                   command_for("resume", source.name));
      }
    }
    if (late) break;
  }
  return names.empty();
}

int set_paused(Arguments& arguments, bool pause) {
  ConfigFlags flags;
  std::vector<std::string> names;
  std::string timeout_text = "5m";
  arguments.list({"SOURCE", "", "The sources' names (all)"}, names);
  if (pause) {
    arguments.text({"--timeout", "TIME", "How long to wait for its writes to land (5m)"},
                   timeout_text);
  }
  arguments.setup_options(flags);
  arguments.parse();

  const std::chrono::milliseconds timeout = read_timeout(timeout_text);
  const auto found = find_running(flags);
  if (const auto* absent = std::get_if<NotRunning>(&found)) {
    return store_paused(load_config_instead(flags, *absent), names, pause);
  }
  const auto& running = std::get<Running>(found);
  int exit_status = kExitDone;
  std::vector<std::string> pausing;
  for (const SourceStatus& source : running.sources(names)) {
    // Two processes with one configuration can each hold some of its sources.
    if (source.state == SourceState::kStandby) {
      log::error("{}: another walferry has this source; ask that one, with --listen", source.name);
      exit_status = kExitFailed;
    } else if (source.state == SourceState::kDone) {
      fmt::print("{}: is done, and takes no changes\n", printable(source.name));
    } else if (pause) {
      running.client.post("pause", {source.name});
      pausing.push_back(source.name);
    } else {
      running.client.post("resume", {source.name});
      fmt::print("{}: resumed\n", printable(source.name));
    }
  }
  return await_pauses(running.client, pausing, timeout) ? exit_status : kExitFailed;
}

}  // namespace

int pause_command(Arguments& arguments) {
  arguments.example("walferry pause -c walferry.toml");
  arguments.example("walferry pause jp us");
  return set_paused(arguments, true);
}

int resume_command(Arguments& arguments) {
  arguments.example("walferry resume -c walferry.toml");
  arguments.example("walferry resume jp");
  return set_paused(arguments, false);
}

}  // namespace walferry::cli
