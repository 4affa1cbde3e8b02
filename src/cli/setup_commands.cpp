#include <fmt/format.h>

#include <cstdio>
#include <filesystem>

#include "check/checkup.h"
#include "check/starter.h"
#include "cli/command.h"
#include "cli/destination_handle.h"
#include "cli/local/system.h"

namespace walferry::cli {
namespace {

// The rest is for `check`: it is mended on the server, and not in the file.
void require_tables_seen(const Preflight& seen) {
  for (const Survey& survey : seen.sources) {
    for_source(survey.setup.source.name, [&] {
      const auto& mistakes = survey.selection.mistakes;
      if (!survey.server) throw Error(survey.findings.back().fault, survey.findings.back().text);
      if (!survey.setup.keeps_publication()) {
        require_all_row_changes(survey.setup, survey.catalog.publication);
      }
      if (!mistakes.empty()) throw Error(Fault::kConfig, mistakes.front());
    });
  }
}

void save(const std::string& text, const std::string& path, bool replace) {
  std::FILE* file = std::fopen(path.c_str(), replace ? "w" : "wx");
  const bool written = file != nullptr && std::fputs(text.c_str(), file) >= 0;
  if (file == nullptr || std::fclose(file) != 0 || !written) {
    fail(Fault::kConfig, "cannot write {}: {}; name another file with -c", path,
         last_system_error());
  }
}

}  // namespace

int init_command(Arguments& arguments) {
  ConfigFlags flags;
  std::string file = "walferry.toml";
  bool force = false;
  arguments.list({"--source", "URL", "A PostgreSQL database; may be repeated", /*required=*/true},
                 flags.sources);
  arguments.copy_options(flags);
  arguments.text({"-c,--config", "FILE", "The file to write (walferry.toml)"}, file);
  arguments.flag("--force", "Replace the file if it exists", force);
  arguments.example("walferry init --source postgres://me@db/shop");
  arguments.example(
      "walferry init --source postgres://me@db/shop --destination https://ch:8443 "
      "--tables 'app.*' -c shop.toml");
  arguments.parse();

  if (file.find("://") != std::string::npos) {
    fail(Fault::kConfig, "-c takes the path of a file; give a database's URL with --source");
  }
  if (std::error_code ignored; !force && std::filesystem::exists(file, ignored)) {
    fail(Fault::kConfig, "{} exists; name another file with -c, or replace it with --force", file);
  }
  const Config config = load_config(flags);
  const Preflight seen = preflight(config, nullptr, Occasion::kCheck);
  require_tables_seen(seen);
  const check::Starter starter = check::write_starter(flags, config, seen);
  save(starter.text, file, force);

  fmt::print("Wrote {}.\n", file);
  if (!starter.variables.empty()) {
    fmt::print("It holds no password: set {} in the environment.\n",
               fmt::join(starter.variables, " and "));
  }
  fmt::print("Next: `walferry check -c {0}`, then `walferry run -c {0}`.\n", file);
  return kExitDone;
}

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
