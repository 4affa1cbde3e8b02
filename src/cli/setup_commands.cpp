#include <fmt/format.h>
#include <unistd.h>

#include <cstdio>
#include <filesystem>
#include <functional>
#include <iostream>
#include <utility>

#include "admin/offline.h"
#include "base/log.h"
#include "check/checkup.h"
#include "check/starter.h"
#include "cli/command.h"
#include "cli/destination_handle.h"
#include "cli/local/system.h"
#include "config/url.h"
#include "config/values.h"
#include "observe/printable.h"

// The commands for setting replication up, and for taking it down.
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

// Logs a failure, so that one source does not keep the others from being removed.
bool attempt(const std::string& source, const std::function<void()>& work) {
  try {
    for_source(source, work);
    return true;
  } catch (const Error& error) {
    log::error("{}", error.what());
    return false;
  }
}

std::vector<SourceConfig> sources_to_remove(const Config& config,
                                            const std::vector<std::string>& names,
                                            const std::string& url, bool progress_only) {
  if (url.empty() && !progress_only) return choose_sources(config.sources, names);
  if (names.size() != 1 || (progress_only && !url.empty())) {
    fail(Fault::kConfig, "name one source, and give it either --url or --progress-only");
  }
  SourceConfig source{names.front()};
  for (const SourceConfig& known : config.sources) {
    if (known.name == source.name) source = known;
  }
  if (progress_only) return {source};
  source.url = expand_url_variables(url);
  // Its password is for another server.
  source.password_command.clear();
  for_source(source.name, [&] { check_source_url(source.url); });
  return {source};
}

}  // namespace

int init_command(Arguments& arguments) {
  ConfigFlags flags;
  bool force = false;
  arguments.setup_options(flags, "The file to write (walferry.toml)");
  arguments.flag("--force", "Replace the file if it exists", force);
  arguments.example("walferry init --source postgres://me@db/shop");
  arguments.example(
      "walferry init --source postgres://me@db/shop --destination https://ch:8443 "
      "--tables 'app.*' -c shop.toml");
  arguments.parse();

  if (flags.sources.empty()) {
    fail(Fault::kConfig, "--source is required; see `walferry init --help`");
  }
  const std::string file = flags.file.empty() ? "walferry.toml" : std::exchange(flags.file, {});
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

void require_consent() {
  static_cast<void>(std::fflush(stdout));
  if (isatty(STDIN_FILENO) == 0) {
    fail(Fault::kConfig, "there is no terminal to ask at, so nothing was removed; give --yes");
  }
  fmt::print(stderr, "Remove these? [y/N] ");
  std::string line;
  std::getline(std::cin, line);
  const std::string answer = lower_case(trim(line));
  if (answer != "y" && answer != "yes") fail(Fault::kRejected, "nothing was removed");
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

int remove_command(Arguments& arguments) {
  ConfigFlags flags;
  std::vector<std::string> names;
  std::string url;
  bool yes = false;
  bool force = false;
  bool progress_only = false;
  arguments.list({"SOURCE", "", "The sources' names (all)"}, names);
  arguments.flag("-y,--yes", "Do not ask", yes);
  arguments.flag("--force", "Drop a slot that the destination has no record of", force);
  arguments.text({"--url", "URL", "Where a source is that has left the configuration"}, url);
  arguments.flag("--progress-only", "The source's server is gone; only erase its progress",
                 progress_only);
  arguments.setup_options(flags);
  arguments.example("walferry remove -c walferry.toml");
  arguments.example("walferry remove jp --yes");
  arguments.example("walferry remove jp --url postgres://me@jp/shop    # jp has left the file");
  arguments.parse();

  const Config config = load_config(flags);
  const std::vector<SourceConfig> sources = sources_to_remove(config, names, url, progress_only);
  DestinationIfUp reached(config);
  Destination* const destination = progress_only ? &reached.require() : reached.get();
  if (destination == nullptr) {
    log::warn("{}. Its stored progress stays; if it comes back, run `walferry remove` again",
              reached.error());
  }

  bool complete = true;
  std::vector<admin::Removal> removals;
  for (const SourceConfig& source : sources) {
    complete &= attempt(source.name, [&] {
      const admin::Removal removal =
          admin::plan_removal(config, source, destination, progress_only);
      if (removal.slot && destination != nullptr && !removal.progress && !force) {
        fail(Fault::kConfig,
             "the destination has no record of the replication slot {}, which may feed another "
             "one; if it does not, give --force",
             removal.setup.slot());
      }
      const std::string name = observe::printable(source.name);
      for (const std::string& item : removal.items()) fmt::print("{}: {}\n", name, item);
      if (removal.items().empty()) {
        fmt::print("{}: there is nothing to remove\n", name);
      } else {
        removals.push_back(removal);
      }
    });
  }
  if (!removals.empty() && !yes) require_consent();
  for (const admin::Removal& removal : removals) {
    const std::string& name = removal.setup.source.name;
    complete &= attempt(name, [&] {
      admin::remove(config, removal, destination);
      fmt::print("{}: removed; the destination keeps its tables\n", observe::printable(name));
    });
  }
  return complete ? kExitDone : kExitFailed;
}

}  // namespace walferry::cli
