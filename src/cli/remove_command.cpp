#include <fmt/core.h>
#include <unistd.h>

#include <cstdio>
#include <iostream>

#include "admin/removal.h"
#include "base/log.h"
#include "cli/commands.h"
#include "cli/config_arguments.h"
#include "cli/stored_setup.h"
#include "config/url.h"
#include "config/variables.h"
#include "config/words.h"
#include "observe/printable.h"

namespace walferry::cli {
namespace {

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

class RemoveCommand final : public Command {
 public:
  [[nodiscard]] Help help() const override {
    return {"remove",
            "Drop walferry's slots and publications, and keep the data",
            {"walferry remove -c walferry.toml", "walferry remove jp --yes",
             "walferry remove jp --url postgres://me@jp/shop    # jp has left the file"}};
  }

  void declare(Arguments& arguments) override {
    arguments.list({"SOURCE", "", "The sources' names (all)"}, names_);
    arguments.flag("-y,--yes", "Do not ask", yes_);
    arguments.flag("--force", "Drop a slot that the destination has no record of", force_);
    arguments.text({"--url", "URL", "Where a source is that has left the configuration"}, url_);
    arguments.flag("--progress-only", "The source's server is gone; only erase its progress",
                   progress_only_);
    declare_setup(arguments, flags_);
  }

  int run() override {
    const Config config = load_config(flags_);
    const std::vector<SourceConfig> sources = choose(config);
    DestinationIfUp reached(config);
    Destination* const destination = progress_only_ ? &reached.require() : reached.get();
    if (destination == nullptr) {
      log::warn("{}. Its stored progress stays; if it comes back, run `walferry remove` again",
                reached.error());
    }

    bool complete = true;
    std::vector<admin::Removal> removals;
    for (const SourceConfig& source : sources) {
      complete &= attempt(source.name, [&] {
        const admin::Removal removal =
            admin::plan_removal(config, source, destination, progress_only_);
        if (removal.slot && destination != nullptr && !removal.progress && !force_) {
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
    if (!removals.empty() && !yes_) require_consent();
    for (const admin::Removal& removal : removals) {
      const std::string& name = removal.setup.source.name;
      complete &= attempt(name, [&] {
        admin::remove(config, removal, destination);
        fmt::print("{}: removed; the destination keeps its tables\n", observe::printable(name));
      });
    }
    return complete ? kExitDone : kExitFailed;
  }

 private:
  [[nodiscard]] std::vector<SourceConfig> choose(const Config& config) const {
    if (url_.empty() && !progress_only_) return choose_sources(config.sources, names_);
    if (names_.size() != 1 || (progress_only_ && !url_.empty())) {
      fail(Fault::kConfig, "name one source, and give it either --url or --progress-only");
    }
    SourceConfig source{names_.front()};
    for (const SourceConfig& known : config.sources) {
      if (known.name == source.name) source = known;
    }
    if (progress_only_) return {source};
    source.url = expand_url_variables(url_);
    for_source(source.name, [&] { check_source_url(source.url); });
    return {source};
  }

  ConfigFlags flags_;
  std::vector<std::string> names_;
  std::string url_;
  bool yes_ = false;
  bool force_ = false;
  bool progress_only_ = false;
};

}  // namespace

std::unique_ptr<Command> make_remove_command() {
  return std::make_unique<RemoveCommand>();
}

}  // namespace walferry::cli
