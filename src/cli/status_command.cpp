#include <fmt/core.h>

#include "cli/commands.h"
#include "cli/config_arguments.h"
#include "cli/running.h"
#include "observe/status_text.h"

namespace walferry::cli {
namespace {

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
    const Running running = require_running(flags_);
    fmt::print("{}", json_ ? running.status_json + "\n" : observe::status_text(running.status));
    return kExitDone;
  }

 private:
  ConfigFlags flags_;
  bool json_ = false;
};

}  // namespace

std::unique_ptr<Command> make_status_command() {
  return std::make_unique<StatusCommand>();
}

}  // namespace walferry::cli
