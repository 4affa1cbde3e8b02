#include <fmt/core.h>

#include <algorithm>
#include <chrono>

#include "admin/offline.h"
#include "cli/commands.h"
#include "cli/config_arguments.h"
#include "cli/running.h"
#include "cli/stored_setup.h"
#include "observe/status_text.h"

namespace walferry::cli {
namespace {

// A server that has gone silent must not keep the other side from being shown.
constexpr std::chrono::milliseconds kLongestWait{10'000};

class StatusCommand final : public Command {
 public:
  [[nodiscard]] Help help() const override {
    return {"status",
            "Show lag, retained WAL and each table's state",
            {"walferry status -c walferry.toml",
             "walferry status --json | jq '.sources[].slot.retained_bytes'"}};
  }

  void declare(Arguments& arguments) override {
    declare_setup(arguments, flags_);
    declare_listen(arguments, flags_);
    arguments.flag("--json", "Print one JSON document, for scripts", json_);
  }

  int run() override {
    const auto found = find_running(flags_);
    if (const auto* absent = std::get_if<NotRunning>(&found)) return show_stored(*absent);
    const auto& running = std::get<Running>(found);
    fmt::print("{}", json_ ? running.status_json + "\n" : observe::status_text(running.status));
    return kExitDone;
  }

 private:
  [[nodiscard]] int show_stored(const NotRunning& absent) const {
    Config config = load_config_instead(flags_, absent);
    config.stream.timeout = std::min(config.stream.timeout, kLongestWait);
    config.destination.timeout = std::min(config.destination.timeout, kLongestWait);
    DestinationIfUp destination(config);
    PipelineStatus status = admin::stored_status(config, destination.get());
    status.destination = destination.address();
    if (destination.get() == nullptr) status.destination_error = destination.error();
    if (json_) {
      fmt::print("{}\n", observe::status_to_json(status, false));
    } else {
      fmt::print("{}\nThis is from the slots and the stored progress, because {}.\n",
                 observe::status_text(status), absent.reason);
    }
    return kExitDone;
  }

  ConfigFlags flags_;
  bool json_ = false;
};

}  // namespace

std::unique_ptr<Command> make_status_command() {
  return std::make_unique<StatusCommand>();
}

}  // namespace walferry::cli
