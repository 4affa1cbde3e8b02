#include "check/checkup.h"
#include "cli/command.h"
#include "cli/destination_handle.h"

namespace walferry::cli {

int check_command(Arguments& arguments) {
  ConfigFlags flags;
  bool plan = false;
  bool json = false;
  arguments.setup_options(flags);
  arguments.flag("--plan", "Also print the DDL that `run` would issue", plan);
  arguments.flag("--json", "Print one JSON document, for scripts", json);
  arguments.example("walferry check -c walferry.toml");
  arguments.example("walferry check --source postgres://me@db/shop");
  arguments.example("walferry check --plan > plan.sql");
  arguments.parse();

  const Config config = load_config(flags);
  DestinationIfUp destination(config);
  const check::Checkup checkup = check::examine(config, destination.get(), destination.error());
  fmt::print("{}", (json ? check::checkup_json : check::checkup_text)(checkup, plan));
  return checkup.problems() == 0 ? kExitDone : kExitFailed;
}

}  // namespace walferry::cli
