#include <set>
#include <utility>

#include "admin/offline.h"
#include "base/error.h"
#include "cli/commands.h"
#include "cli/config_arguments.h"
#include "cli/running.h"
#include "cli/stored_setup.h"
#include "config/words.h"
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

class ResyncCommand final : public Command {
 public:
  [[nodiscard]] Help help() const override {
    return {"resync",
            "Reload tables, while readers keep a complete copy",
            {"walferry resync app.orders -c walferry.toml", "walferry resync 'app.*' --from jp",
             "walferry resync --all --from jp    # also mends a gap, such as a lost slot"}};
  }

  void declare(Arguments& arguments) override {
    arguments.list({"TABLE", "", "Tables or patterns, by their source names"}, tables_);
    arguments.flag("--all", "Every table", all_);
    arguments.list({"--from", "SOURCE", "Only from this source; may be repeated (all)"}, from_);
    declare_setup(arguments, flags_);
    declare_listen(arguments, flags_);
  }

  int run() override {
    if (all_ != tables_.empty()) {
      fail(Fault::kConfig, "either name the tables to reload, or give --all");
    }
    const auto found = find_running(flags_);
    if (const auto* absent = std::get_if<NotRunning>(&found)) return store_requests(*absent);
    const auto& running = std::get<Running>(found);
    const std::string token = load_token(flags_);
    for (const auto& [source, table] : choose(running.sources(from_))) {
      running.client.post("resync", {source, table}, token);
      fmt::print("{}: reloading {}\n", observe::printable(source),
                 table ? observe::printable(*table) : "every table");
    }
    return kExitDone;
  }

 private:
  [[nodiscard]] int store_requests(const NotRunning& absent) const {
    Config config = load_config_instead(flags_, absent);
    config.sources = choose_sources(config.sources, from_);
    DestinationHandle handle(config, DestinationHandle::IfInUse::kShare);
    handle.destination().connect();
    const PipelineStatus stored = admin::stored_status(config, &handle.destination());
    if (!stored.destination_error.empty()) throw Error(Fault::kTransient, stored.destination_error);
    const Resyncs chosen = choose(stored.sources);
    for (const SourceConfig& source : config.sources) {
      std::set<TableName> tables;
      for (const auto& [name, table] : chosen) {
        if (name == source.name && table) tables.insert(*table);
      }
      if (tables.empty() && !all_) continue;
      for_source(source.name, [&] {
        admin::change_requests(config, source, handle.destination(), [&](Requests& requests) {
          requests.resync_all = requests.resync_all || all_;
          requests.resync_tables.insert(tables.begin(), tables.end());
        });
      });
      const auto tell = [&](const std::string& what) {
        fmt::print("{}: {} is reloaded when walferry next runs\n", observe::printable(source.name),
                   what);
      };
      if (all_) tell("every table");
      for (const TableName& table : tables) tell(observe::printable(table));
    }
    return kExitDone;
  }

  [[nodiscard]] Resyncs choose(const std::vector<SourceStatus>& sources) const {
    Resyncs chosen;
    for (const std::string& text : tables_) add_matches(sources, TablePattern::parse(text), chosen);
    if (all_) {
      for (const SourceStatus& source : sources) chosen.emplace(source.name, std::nullopt);
    }
    return chosen;
  }

  ConfigFlags flags_;
  std::vector<std::string> tables_;
  std::vector<std::string> from_;
  bool all_ = false;
};

}  // namespace

std::unique_ptr<Command> make_resync_command() {
  return std::make_unique<ResyncCommand>();
}

}  // namespace walferry::cli
