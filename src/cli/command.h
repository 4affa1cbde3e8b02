#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <string>
#include <vector>

#include "base/error.h"
#include "config/load.h"
#include "config/units.h"
#include "config/words.h"

namespace walferry::cli {

constexpr int kExitDone = 0;
constexpr int kExitFailed = 1;
constexpr int kExitUsage = 2;

[[nodiscard]] inline int exit_status_of(const Error& error) {
  return error.fault() == Fault::kConfig ? kExitUsage : kExitFailed;
}

// How an option or a positional argument appears in the help.
struct Option {
  std::string names;  // "-c,--config" is an option; "TABLE" is a positional argument.
  std::string value;  // What stands for its value, as in "FILE".
  std::string help;
  bool required = false;
};

// Binds a command's arguments to variables. One that is not given leaves its variable as it is.
class Arguments {
 public:
  virtual ~Arguments() = default;

  virtual void flag(const std::string& names, const std::string& help, bool& into) = 0;
  virtual void text(const Option& option, std::string& into) = 0;
  // An option that may be repeated, or any number of positional arguments.
  virtual void list(const Option& option, std::vector<std::string>& into) = 0;
  virtual void port(const Option& option, std::uint16_t& into) = 0;
  virtual void example(const std::string& line) = 0;
  // Sets the variables. At --help or a mistake it throws, so a command does nothing before this.
  void parse() {
    read_line();
    if (flags_ != nullptr) configure_logging(*flags_);
  }

  // What every command takes: -c, the flags that take a file's place, the listener and the log.
  void setup_options(
      ConfigFlags& flags,
      const std::string& file_help = "The configuration ($WALFERRY_CONFIG, ./walferry.toml)") {
    flags_ = &flags;
    text({"-c,--config", "FILE", file_help}, flags.file);
    list({"--source", "URL", "A PostgreSQL database, in place of a file; may be repeated"},
         flags.sources);
    text({"--destination", "URL", "ClickHouse over HTTP(S), or bigquery://project"},
         flags.destination);
    list({"--tables", "PATTERN", "The tables to copy, as in 'app.*' (all)"}, flags.tables);
    list({"--exclude-tables", "PATTERN", "The tables to leave out"}, flags.exclude_tables);
    text({"--publication", "NAME", "An existing publication to use"}, flags.publication);
    text({"--name", "NAME", "Slots are called walferry_<name>_<source> (main)"}, flags.name);
    text({"--data", "DIR", "The local ClickHouse's folder (walferry-data)"}, flags.data);
    text({"--listen", "HOST:PORT", "The address of the page and the API (127.0.0.1:9470)"},
         flags.listen);
    text({"--log-level", "LEVEL", "debug, info, warning or error (info)"}, flags.log_level);
    text({"--log-format", "FORMAT", "text or json (text)"}, flags.log_format);
  }

 private:
  virtual void read_line() = 0;

  const ConfigFlags* flags_ = nullptr;
};

// The value of --timeout. Throws kConfig.
[[nodiscard]] inline std::chrono::milliseconds read_timeout(const std::string& text) {
  const auto timeout = parse_duration(text);
  if (!timeout || timeout->count() <= 0 || *timeout > std::chrono::days(365)) {
    fail(Fault::kConfig, "--timeout: {} is no time between 1ms and 365d; write it as in 30s or 5m",
         shown(text));
  }
  return *timeout;
}

// Each binds and parses its arguments, does its work, and returns the exit status.
int run_command(Arguments& arguments);
int init_command(Arguments& arguments);
int check_command(Arguments& arguments);
int status_command(Arguments& arguments);
int wait_command(Arguments& arguments);
int verify_command(Arguments& arguments);
int resync_command(Arguments& arguments);
int erase_command(Arguments& arguments);
int pause_command(Arguments& arguments);
int resume_command(Arguments& arguments);
int remove_command(Arguments& arguments);
int prune_command(Arguments& arguments);
int adopt_command(Arguments& arguments);
int local_clickhouse_command(Arguments& arguments);

// Asks on the terminal before something is dropped. Throws if there is none, or the answer is no.
void require_consent();

// The sources of these names, or all for none. Throws kConfig for a name that is not there.
template <typename Source>
[[nodiscard]] std::vector<Source> choose_sources(const std::vector<Source>& sources,
                                                 const std::vector<std::string>& names) {
  std::vector<std::string_view> known;
  std::vector<Source> chosen;
  for (const Source& source : sources) {
    known.emplace_back(source.name);
    if (names.empty() || std::ranges::count(names, source.name) != 0) chosen.push_back(source);
  }
  for (const std::string& name : names) {
    if (std::ranges::count(known, name) != 0) continue;
    fail(Fault::kConfig, "there is no source {}; choose {}", shown(name), join_words(known, "or"));
  }
  return chosen;
}

// Runs `work`, and puts the source's name before the message of an Error.
void for_source(const std::string& source, const auto& work) {
  try {
    work();
  } catch (const Error& error) {
    fail(error.fault(), "source {}: {}", source, error.what());
  }
}

}  // namespace walferry::cli
