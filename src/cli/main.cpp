#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <algorithm>
#include <array>
#include <csignal>
#include <span>

#include "base/log.h"
#include "cli/command.h"

namespace walferry::cli {
namespace {

struct Command {
  const char* name;
  int (*run)(Arguments&);
  const char* summary;
};

// In the order of the help.
constexpr std::array<Command, 14> kCommands = {{
    {"run", run_command, "Load the tables, then stream their changes"},
    {"init", init_command, "Look at a source and write a first configuration"},
    {"check", check_command, "List every problem and its fix, and change nothing"},
    {"status", status_command, "Show lag, retained WAL and each table's state"},
    {"wait", wait_command, "Return once readers see all that has been committed"},
    {"verify", verify_command, "Compare the copy with its source, value by value"},
    {"resync", resync_command, "Reload tables, while readers keep a complete copy"},
    {"erase", erase_command, "Remove a deleted row's every trace, or a live row's older versions"},
    {"pause", pause_command, "Stop taking changes; the source keeps its WAL meanwhile"},
    {"resume", resume_command, "Take changes again after a pause"},
    {"adopt", adopt_command, "Take over the tables of a ClickPipes or PeerDB pipe"},
    {"prune", prune_command, "Drop the copies of tables that are gone"},
    {"remove", remove_command, "Drop walferry's slots and publications, and keep the data"},
    {"local-clickhouse", local_clickhouse_command,
     "Run a ClickHouse server on loopback, with its data in a folder"},
}};

constexpr const char* kFooter = R"(Examples:
  walferry run --source postgres://me@db/shop
  walferry run -c walferry.toml
  walferry status --help

Exit status: 0 done, 1 failed or a difference found, 2 wrong usage or settings.)";

class Cli11Arguments final : public Arguments {
 public:
  Cli11Arguments(CLI::App& command, std::span<char*> line) : command_(command), line_(line) {}

  void flag(const std::string& names, const std::string& help, bool& into) override {
    command_.add_flag(names, into, help);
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
  void example(const std::string& line) override {
    command_.footer(command_.get_footer() + "\n  " + line);
  }

 private:
  void read_line() override {
    command_.get_parent()->parse(static_cast<int>(line_.size()), line_.data());
  }
  CLI::Option* add(const Option& option, auto& into) {
    return command_.add_option(option.names, into, option.help)
        ->type_name(option.value)
        ->required(option.required);
  }

  CLI::App& command_;
  std::span<char*> line_;
};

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

int dispatch(int argc, char** argv) {
  CLI::App app("Keeps an exact copy of PostgreSQL databases in ClickHouse or BigQuery.",
               "walferry");
  app.set_version_flag("--version", "walferry " WALFERRY_VERSION, "Print the version and exit");
  app.get_formatter()->label("SUBCOMMAND", "COMMAND");
  app.require_subcommand(0, 1);
  app.footer(kFooter);
  for (const Command& command : kCommands) {
    app.add_subcommand(command.name, command.summary)->group("Commands")->footer("Examples:");
  }

  try {
    // No option before the command takes a value, so the first of these words is the command.
    for (const std::string_view word : std::span(argv + 1, argc - 1)) {
      const auto* command = std::ranges::find(kCommands, word, &Command::name);
      if (command == kCommands.end()) continue;
      Cli11Arguments arguments(*app.get_subcommand(command->name), {argv, argv + argc});
      return command->run(arguments);
    }
    app.parse(argc, argv);
  } catch (const CLI::Success& request) {
    return app.exit(request);
  } catch (const CLI::ExtrasError&) {
    return report_usage(app, describe_stray(app.remaining(true).at(0)));
  } catch (const CLI::ParseError& error) {
    return report_usage(app, error.what());
  }
  fmt::print(stderr, "{}", app.help());
  return kExitUsage;
}

}  // namespace
}  // namespace walferry::cli

int main(int argc, char** argv) {
  // A peer that hangs up is an error on that one connection, not the end of the process.
  static_cast<void>(std::signal(SIGPIPE, SIG_IGN));
  // Nor is a spool file that meets a limit on its size.
  static_cast<void>(std::signal(SIGXFSZ, SIG_IGN));
  try {
    return walferry::cli::dispatch(argc, argv);
  } catch (const std::exception& error) {
    walferry::log::error("{}", error.what());
    return walferry::cli::exit_status_of(walferry::as_error(error));
  }
}
