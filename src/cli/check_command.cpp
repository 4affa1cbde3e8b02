#include <fmt/core.h>

#include "check/checkup.h"
#include "cli/commands.h"
#include "cli/config_arguments.h"
#include "cli/stored_setup.h"

namespace walferry::cli {
namespace {

class CheckCommand final : public Command {
 public:
  [[nodiscard]] Help help() const override {
    return {"check",
            "List every problem and its fix, and change nothing",
            {"walferry check -c walferry.toml", "walferry check --source postgres://me@db/shop",
             "walferry check --plan > plan.sql"}};
  }

  void declare(Arguments& arguments) override {
    declare_setup(arguments, flags_);
    arguments.flag("--plan", "Also print the DDL that `run` would issue", plan_);
    arguments.flag("--json", "Print one JSON document, for scripts", json_);
  }

  int run() override {
    const Config config = load_config(flags_);
    DestinationIfUp destination(config);
    const check::Checkup checkup = check::examine(config, destination.get(), destination.error());
    fmt::print("{}", (json_ ? check::checkup_json : check::checkup_text)(checkup, plan_));
    return checkup.problems() == 0 ? kExitDone : kExitFailed;
  }

 private:
  ConfigFlags flags_;
  bool plan_ = false;
  bool json_ = false;
};

}  // namespace

std::unique_ptr<Command> make_check_command() {
  return std::make_unique<CheckCommand>();
}

}  // namespace walferry::cli
