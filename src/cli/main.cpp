#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <algorithm>
#include <csignal>
#include <exception>
#include <memory>
#include <string>
#include <vector>

#include "base/error.h"
#include "base/log.h"
#include "cli/commands.h"

namespace walferry::cli {
namespace {

class Cli11Arguments final : public Arguments {
 public:
  explicit Cli11Arguments(CLI::App& app) : app_(&app) {}

  void flag(const std::string& names, const std::string& help, bool& into) override {
    app_->add_flag(names, into, help);
  }
  void text(const Option& option, std::string& into) override {
    // An empty shell variable must not pass for the default.
    add(option, into)->check([](const std::string& value) {
      return value.empty() ? "its value is empty" : "";
    });
  }
  void list(const Option& option, std::vector<std::string>& into) override {
    // An option takes one value each time, and leaves what follows to the positional arguments.
    add(option, into)->allow_extra_args(!option.names.starts_with('-'));
  }
  void port(const Option& option, std::uint16_t& into) override {
    add(option, into)->check(CLI::Range(1, 65535).description(""));
  }

 private:
  template <typename Value>
  CLI::Option* add(const Option& option, Value& into) {
    return app_->add_option(option.names, into, option.help)
        ->type_name(option.value)
        ->required(option.need == Need::kRequired);
  }

  CLI::App* app_;
};

std::string examples_text(const std::vector<std::string>& examples) {
  std::string text = "Examples:";
  for (const std::string& example : examples) text += "\n  " + example;
  return text;
}

// A stray argument is often a URL with a password, so only what looks like a name is repeated.
std::string describe_stray(const std::string& argument) {
  const std::string name = argument.substr(0, argument.starts_with("--") ? argument.find('=') : 40);
  const bool plain = std::ranges::all_of(
      name, [](char c) { return (c >= 'a' && c <= 'z') || c == '-' || c == '_'; });
  return plain ? "unexpected argument " + name : "an argument belongs to no option";
}

int report_usage(const CLI::App& app, const std::string& problem) {
  const auto chosen = app.get_subcommands();
  log::error("{}; see `walferry {}--help`", problem,
             chosen.empty() ? "" : chosen.front()->get_name() + " ");
  return kExitUsage;
}

int dispatch(int argc, const char* const* argv) {
  CLI::App app("Keeps an exact copy of PostgreSQL databases in ClickHouse or BigQuery.",
               "walferry");
  app.set_version_flag("--version", "walferry " WALFERRY_VERSION, "Print the version and exit");
  app.get_formatter()->label("SUBCOMMAND", "COMMAND");
  app.require_subcommand(0, 1);

  std::vector<std::unique_ptr<Command>> commands;
  for (const auto make : kCommands) {
    Command& command = *commands.emplace_back(make());
    const Command::Help help = command.help();
    CLI::App* sub = app.add_subcommand(help.name, help.summary)->group("Commands");
    sub->footer(examples_text(help.examples));
    Cli11Arguments arguments(*sub);
    command.declare(arguments);
  }
  app.footer(examples_text({"walferry run --source postgres://me@db/shop",
                            "walferry run -c walferry.toml", "walferry status --help"}) +
             "\n\nExit status: 0 done, 1 failed or a difference found, 2 wrong usage or settings.");

  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& request) {
    return app.exit(request);
  } catch (const CLI::ExtrasError&) {
    return report_usage(app, describe_stray(app.remaining(true).at(0)));
  } catch (const CLI::ParseError& error) {
    return report_usage(app, error.what());
  }
  for (const auto& command : commands) {
    if (app.got_subcommand(command->help().name)) return command->run();
  }
  fmt::print(stderr, "{}", app.help());
  return kExitUsage;
}

}  // namespace
}  // namespace walferry::cli

int main(int argc, char** argv) {
  using namespace walferry;
  // A peer that hangs up is an error on that one connection, not the end of the process.
  static_cast<void>(std::signal(SIGPIPE, SIG_IGN));
  // Nor is a spool file that meets a limit on its size.
  static_cast<void>(std::signal(SIGXFSZ, SIG_IGN));
  try {
    return cli::dispatch(argc, argv);
  } catch (const Error& error) {
    log::error("{}", error.what());
    return error.fault() == Fault::kConfig ? cli::kExitUsage : cli::kExitFailed;
  } catch (const std::exception& error) {
    log::error("{}", error.what());
    return cli::kExitFailed;
  }
}
