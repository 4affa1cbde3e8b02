#include "admin/offline.h"
#include "base/log.h"
#include "cli/command.h"
#include "cli/destination_handle.h"
#include "cli/running.h"
#include "observe/printable.h"

namespace walferry::cli {
namespace {

int store_paused(const Config& config, const std::vector<std::string>& names, bool pause) {
  const std::vector<SourceConfig> sources = choose_sources(config.sources, names);
  DestinationHandle handle(config, DestinationHandle::IfInUse::kShare);
  handle.destination().connect();
  for (const SourceConfig& source : sources) {
    for_source(source.name, [&] {
      admin::change_requests(config, source, handle.destination(),
                             [&](Requests& requests) { requests.paused = pause; });
    });
    fmt::print("{}: {} when walferry next runs\n", observe::printable(source.name),
               pause ? "stays paused" : "resumes");
  }
  return kExitDone;
}

int set_paused(Arguments& arguments, bool pause) {
  ConfigFlags flags;
  std::vector<std::string> names;
  arguments.list({"SOURCE", "", "The sources' names (all)"}, names);
  arguments.setup_options(flags);
  arguments.listen_option(flags);
  arguments.parse();

  const auto found = find_running(flags);
  if (const auto* absent = std::get_if<NotRunning>(&found)) {
    return store_paused(load_config_instead(flags, *absent), names, pause);
  }
  const auto& running = std::get<Running>(found);
  const std::string token = load_token(flags);
  int exit_status = kExitDone;
  for (const SourceStatus& source : running.sources(names)) {
    // Two processes with one configuration can each hold some of its sources.
    if (source.state == SourceState::kStandby) {
      log::error("{}: another walferry has this source; ask that one, with --listen", source.name);
      exit_status = kExitFailed;
      continue;
    }
    running.client.post(pause ? "pause" : "resume", {source.name}, token);
    fmt::print("{}: {}\n", observe::printable(source.name),
               pause ? "paused; its WAL is retained until `walferry resume`" : "resumed");
  }
  return exit_status;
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
