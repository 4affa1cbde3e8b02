#include <fmt/core.h>

#include "admin/offline.h"
#include "base/log.h"
#include "cli/commands.h"
#include "cli/config_arguments.h"
#include "cli/running.h"
#include "cli/stored_setup.h"
#include "observe/printable.h"

namespace walferry::cli {
namespace {

// Both `pause` and `resume`.
class PauseCommand final : public Command {
 public:
  explicit PauseCommand(bool pause) : pause_(pause) {}

  [[nodiscard]] Help help() const override {
    if (pause_) {
      return {"pause",
              "Stop taking changes; the source keeps its WAL meanwhile",
              {"walferry pause -c walferry.toml", "walferry pause jp us"}};
    }
    return {"resume",
            "Take changes again after a pause",
            {"walferry resume -c walferry.toml", "walferry resume jp"}};
  }

  void declare(Arguments& arguments) override {
    arguments.list({"SOURCE", "", "The sources' names (all)"}, names_);
    declare_setup(arguments, flags_);
    declare_listen(arguments, flags_);
  }

  int run() override {
    const auto found = find_running(flags_);
    if (const auto* absent = std::get_if<NotRunning>(&found)) return store_request(*absent);
    const auto& running = std::get<Running>(found);
    const std::string token = load_token(flags_);
    int exit_status = kExitDone;
    for (const SourceStatus& source : running.sources(names_)) {
      // Two processes with one configuration can each hold some of its sources.
      if (source.state == SourceState::kStandby) {
        log::error("{}: another walferry has this source; ask that one, with --listen",
                   source.name);
        exit_status = kExitFailed;
        continue;
      }
      running.client.post(help().name, {source.name}, token);
      fmt::print("{}: {}\n", observe::printable(source.name),
                 pause_ ? "paused; its WAL is retained until `walferry resume`" : "resumed");
    }
    return exit_status;
  }

 private:
  [[nodiscard]] int store_request(const NotRunning& absent) const {
    const Config config = load_config_instead(flags_, absent);
    const std::vector<SourceConfig> sources = choose_sources(config.sources, names_);
    DestinationHandle handle(config, DestinationHandle::IfInUse::kShare);
    handle.destination().connect();
    for (const SourceConfig& source : sources) {
      for_source(source.name, [&] {
        admin::change_requests(config, source, handle.destination(),
                               [&](Requests& requests) { requests.paused = pause_; });
      });
      fmt::print("{}: {} when walferry next runs\n", observe::printable(source.name),
                 pause_ ? "stays paused" : "resumes");
    }
    return kExitDone;
  }

  bool pause_;
  ConfigFlags flags_;
  std::vector<std::string> names_;
};

}  // namespace

std::unique_ptr<Command> make_pause_command() {
  return std::make_unique<PauseCommand>(true);
}

std::unique_ptr<Command> make_resume_command() {
  return std::make_unique<PauseCommand>(false);
}

}  // namespace walferry::cli
