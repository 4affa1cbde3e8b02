#include <set>
#include <utility>

#include "admin/offline.h"
#include "cli/command.h"
#include "cli/destination_handle.h"
#include "cli/running.h"
#include "observe/printable.h"

namespace walferry::cli {
namespace {

// Source by source; no table means the whole of it.
using Resyncs = std::set<std::pair<std::string, std::optional<TableName>>>;

void add_matches(const std::vector<SourceStatus>& sources, const TablePattern& pattern,
                 Resyncs& into) {
  // The source's name for a table comes first, and the destination's is the fallback.
  for (const auto name : {&TableStatus::source_table, &TableStatus::destination_table}) {
    bool found = false;
    for (const SourceStatus& source : sources) {
      for (const TableStatus& table : source.tables) {
        const bool copied =
            table.state != TableState::kSkipped && table.state != TableState::kDropped;
        if (!copied || !pattern.matches(table.*name)) continue;
        into.emplace(source.name, table.source_table);
        found = true;
      }
    }
    if (found) return;
  }
  fail(Fault::kConfig, "{} matches no table that is copied; `walferry status` lists them",
       shown(pattern.text()));
}

// No pattern means every table.
Resyncs choose_resyncs(const std::vector<SourceStatus>& sources,
                       const std::vector<std::string>& patterns) {
  Resyncs chosen;
  for (const std::string& text : patterns) add_matches(sources, TablePattern::parse(text), chosen);
  if (patterns.empty()) {
    for (const SourceStatus& source : sources) chosen.emplace(source.name, std::nullopt);
  }
  return chosen;
}

void store_resyncs(const Config& config, const std::vector<std::string>& patterns) {
  const bool all = patterns.empty();
  DestinationHandle handle(config, DestinationHandle::IfInUse::kShare);
  handle.destination().connect();
  const PipelineStatus stored = admin::stored_status(config, &handle.destination());
  if (!stored.destination_error.empty()) throw Error(Fault::kTransient, stored.destination_error);
  const Resyncs chosen = choose_resyncs(stored.sources, patterns);
  for (const SourceConfig& source : config.sources) {
    std::set<TableName> tables;
    for (const auto& [name, table] : chosen) {
      if (name == source.name && table) tables.insert(*table);
    }
    if (tables.empty() && !all) continue;
    for_source(source.name, [&] {
      admin::change_requests(config, source, handle.destination(), [&](Requests& requests) {
        requests.resync_all = requests.resync_all || all;
        requests.resync_tables.insert(tables.begin(), tables.end());
      });
    });
    const auto tell = [&](const std::string& what) {
      fmt::print("{}: {} is reloaded when walferry next runs\n", observe::printable(source.name),
                 what);
    };
    if (all) tell("every table");
    for (const TableName& table : tables) tell(observe::printable(table));
  }
}

}  // namespace

int resync_command(Arguments& arguments) {
  ConfigFlags flags;
  std::vector<std::string> patterns;
  std::vector<std::string> from;
  bool all = false;
  arguments.list({"TABLE", "", "Tables or patterns, by their source names"}, patterns);
  arguments.flag("--all", "Every table", all);
  arguments.list({"--from", "SOURCE", "Only from this source; may be repeated (all)"}, from);
  arguments.setup_options(flags);
  arguments.listen_option(flags);
  arguments.example("walferry resync app.orders -c walferry.toml");
  arguments.example("walferry resync 'app.*' --from jp");
  arguments.example("walferry resync --all --from jp    # also mends a gap, such as a lost slot");
  arguments.parse();

  if (all != patterns.empty()) {
    fail(Fault::kConfig, "either name the tables to reload, or give --all");
  }
  const auto found = find_running(flags);
  if (const auto* absent = std::get_if<NotRunning>(&found)) {
    Config config = load_config_instead(flags, *absent);
    config.sources = choose_sources(config.sources, from);
    store_resyncs(config, patterns);
    return kExitDone;
  }
  const auto& running = std::get<Running>(found);
  const std::string token = load_token(flags);
  for (const auto& [source, table] : choose_resyncs(running.sources(from), patterns)) {
    running.client.post("resync", {source, table}, token);
    fmt::print("{}: reloading {}\n", observe::printable(source),
               table ? observe::printable(*table) : "every table");
  }
  return kExitDone;
}

}  // namespace walferry::cli
