#include <fmt/format.h>

#include <cstdio>
#include <filesystem>

#include "check/starter.h"
#include "cli/commands.h"
#include "cli/config_arguments.h"
#include "cli/local/system.h"
#include "cli/stored_setup.h"

namespace walferry::cli {
namespace {

class InitCommand final : public Command {
 public:
  [[nodiscard]] Help help() const override {
    return {"init",
            "Look at a source and write a first configuration",
            {"walferry init --source postgres://me@db/shop",
             "walferry init --source postgres://me@db/shop --destination https://ch:8443 "
             "--tables 'app.*' -c shop.toml"}};
  }

  void declare(Arguments& arguments) override {
    arguments.list({"--source", "URL", "A PostgreSQL database; may be repeated", Need::kRequired},
                   flags_.sources);
    declare_copy(arguments, flags_);
    arguments.text({"-c,--config", "FILE", "The file to write (walferry.toml)"}, file_);
    arguments.flag("--force", "Replace the file if it exists", force_);
  }

  int run() override {
    if (file_.find("://") != std::string::npos) {
      fail(Fault::kConfig, "-c takes the path of a file; give a database's URL with --source");
    }
    if (std::error_code ignored; !force_ && std::filesystem::exists(file_, ignored)) {
      fail(Fault::kConfig, "{} exists; name another file with -c, or replace it with --force",
           file_);
    }
    const Config config = load_config(flags_);
    const Preflight seen = preflight(config, nullptr, Occasion::kCheck);
    require_tables_seen(seen);
    const check::Starter starter = check::write_starter(flags_, config, seen);
    save(starter.text);

    fmt::print("Wrote {}.\n", file_);
    if (!starter.variables.empty()) {
      fmt::print("It holds no password: set {} in the environment.\n",
                 fmt::join(starter.variables, " and "));
    }
    fmt::print("Next: `walferry check -c {0}`, then `walferry run -c {0}`.\n", file_);
    return kExitDone;
  }

 private:
  // The rest is for `check`: it is mended on the server, and not in the file.
  static void require_tables_seen(const Preflight& seen) {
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

  void save(const std::string& text) const {
    std::FILE* file = std::fopen(file_.c_str(), force_ ? "w" : "wx");
    const bool written = file != nullptr && std::fputs(text.c_str(), file) >= 0;
    if (file == nullptr || std::fclose(file) != 0 || !written) {
      fail(Fault::kConfig, "cannot write {}: {}; name another file with -c", file_,
           last_system_error());
    }
  }

  ConfigFlags flags_;
  std::string file_ = "walferry.toml";
  bool force_ = false;
};

}  // namespace

std::unique_ptr<Command> make_init_command() {
  return std::make_unique<InitCommand>();
}

}  // namespace walferry::cli
