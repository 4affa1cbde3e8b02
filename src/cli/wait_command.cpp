#include <algorithm>
#include <chrono>
#include <cstdio>
#include <map>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "base/each_of.h"
#include "cli/command.h"
#include "cli/wait_line.h"
#include "observe/printable.h"

namespace walferry::cli {
namespace {

using observe::printable;
using std::chrono::milliseconds;

// ": " and the error's first line, or nothing.
std::string error_suffix(std::string_view error) {
  return error.empty() ? "" : ": " + printable(take_until(error, "\n"));
}

class Wait {
 public:
  Wait(const ConfigFlags& flags, std::vector<TablePattern> tables, std::vector<std::string> from,
       milliseconds timeout)
      : tables_(std::move(tables)),
        from_(std::move(from)),
        line_(flags, std::clamp(timeout, milliseconds(2000), milliseconds(5000))) {}

  // Asks each source that is behind, and returns whether none is left. Throws kConfig for a table
  // that will never be current.
  [[nodiscard]] bool poll() {
    if (sources_.empty()) {
      for (const std::string& name : line_.sources(from_)) sources_.try_emplace(name);
    }
    for (auto& [name, source] : sources_) {
      if (!source.done) ask(name, source);
    }
    const auto is_done = [](const auto& entry) { return entry.second.done; };
    if (sources_.empty() || !std::ranges::all_of(sources_, is_done)) return false;
    require_matches();
    return true;
  }

  void print_success() const {
    for (const auto& [name, source] : sources_) {
      const WaitProgress& progress = source.progress;
      if (!progress.streams) {
        fmt::print("{}: not waited for, as it is only loaded\n", printable(name));
        continue;
      }
      const auto count = std::ranges::count_if(progress.tables, [this](const auto& table) {
        return table.copied && !table.history && is_chosen(table);
      });
      const bool tells = tables_.empty() && !progress.not_copied.empty();
      fmt::print("{}: {} up to date{}\n", printable(name),
                 counted(static_cast<std::uint64_t>(count), "table"),
                 tells ? "; " + printable(progress.not_copied) : "");
    }
  }

  void print_what_is_behind() {
    if (sources_.empty()) fmt::print("no walferry answers: {}\n", printable(line_.silence()));
    for (auto& [name, source] : sources_) {
      if (source.done) continue;
      WaitProgress& progress = source.progress;
      if (!source.silence.empty()) {
        fmt::print("{}: no walferry answers: {}\n", printable(name), printable(source.silence));
        if (progress.tables.empty()) progress.tables = line_.stored_tables(name);
      } else if (!progress.behind.empty() || !progress.error.empty()) {
        fmt::print("{}: behind{}{}\n", printable(name),
                   progress.behind.empty() ? "" : ", as " + progress.behind,
                   error_suffix(progress.error));
      }
      for (const WaitProgress::Table& table : progress.tables) {
        if (table.behind.empty() || !is_chosen(table)) continue;
        fmt::print("{} {} -> {}: {}{}\n", printable(name), printable(table.names.at(0)),
                   printable(table.names.at(1)), printable(table.behind),
                   error_suffix(table.error));
      }
    }
  }

 private:
  struct Source {
    // The last answer.
    WaitProgress progress;
    // Why the last question had none.
    std::string silence;
    bool done = false;
  };

  [[nodiscard]] bool is_chosen(const WaitProgress::Table& table) const {
    return tables_.empty() || any_matches(tables_, table.names);
  }

  void ask(const std::string& name, Source& source) {
    std::optional<WaitProgress> answer = line_.ask({name, source.progress.ticket, tables_});
    source.silence = answer ? "" : line_.silence();
    if (!answer) return;
    const WaitProgress& progress = source.progress = std::move(*answer);
    const auto is_behind = [this](const WaitProgress::Table& table) {
      return !table.behind.empty() && is_chosen(table);
    };
    source.done = !progress.streams ||
                  (progress.behind.empty() && std::ranges::none_of(progress.tables, is_behind));
    if (!from_.empty()) return;
    for (const std::string& other : progress.sources) sources_.try_emplace(other);
  }

  void require_matches() const {
    std::vector<TableName> names;
    bool streams = false;
    for (const auto& [name, source] : sources_) {
      streams = streams || source.progress.streams;
      for (const WaitProgress::Table& table : source.progress.tables) {
        if (!table.copied || !source.progress.streams) continue;
        names.insert(names.end(), table.names.begin(), table.names.end());
      }
    }
    if (!streams) {
      fail(Fault::kConfig, "load_only follows no changes; run `walferry run` for a new copy");
    }
    for (const TablePattern& pattern : tables_) {
      if (any_matches({pattern}, names)) continue;
      fail(Fault::kConfig, "{} matches no table that is kept current; `walferry status` lists them",
           shown(pattern.text()));
    }
  }

  const std::vector<TablePattern> tables_;
  const std::vector<std::string> from_;
  WaitLine line_;
  std::map<std::string, Source> sources_;
};

}  // namespace

int wait_command(Arguments& arguments) {
  ConfigFlags flags;
  std::vector<std::string> tables;
  std::vector<std::string> from;
  std::string timeout_text = "5m";
  arguments.list({"TABLE", "", "Tables or patterns, by source or destination names (all)"}, tables);
  arguments.list({"--from", "SOURCE", "Only from this source; may be repeated (all)"}, from);
  arguments.text({"--timeout", "TIME", "Exit 1 after this, and say what is behind (5m)"},
                 timeout_text);
  arguments.setup_options(flags);
  arguments.example("walferry wait -c walferry.toml && dbt build");
  arguments.example("walferry wait app.orders 'billing.*' --from jp --timeout 30s");
  arguments.example("walferry wait --listen walferry.internal:9470    # with WALFERRY_TOKEN set");
  arguments.parse();

  const milliseconds timeout = read_timeout(timeout_text);
  const auto began = Clock::now();
  Wait wait(flags, each_of(tables, &TablePattern::parse), from, timeout);
  while (!wait.poll()) {
    const Clock::duration waited = Clock::now() - began;
    if (waited >= timeout) {
      wait.print_what_is_behind();
      static_cast<void>(std::fflush(stdout));
      fail(Fault::kTransient, "readers are still behind after {}", timeout_text);
    }
    const auto rest = std::clamp<Clock::duration>(waited / 8, milliseconds(10), milliseconds(1000));
    std::this_thread::sleep_for(std::min<Clock::duration>(rest, timeout - waited));
  }
  wait.print_success();
  return kExitDone;
}

}  // namespace walferry::cli
