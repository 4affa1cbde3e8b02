#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdio>
#include <functional>
#include <memory>
#include <set>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "admin/offline.h"
#include "base/each_of.h"
#include "base/log.h"
#include "cli/command.h"
#include "cli/destination_handle.h"
#include "cli/running.h"
#include "observe/health.h"
#include "observe/printable.h"
#include "observe/terminal.h"
#include "status/source_monitor.h"
#include "verify/verify.h"

// The commands that ask a running walferry, or else go to the servers themselves.
namespace walferry::cli {
namespace {

// A server that has gone silent must not keep the other side from being shown.
constexpr std::chrono::milliseconds kLongestWait{10'000};

// Source by source; no table means the whole of it.
using Resyncs = std::set<std::pair<std::string, std::optional<TableName>>>;

void add_matches(const std::vector<SourceStatus>& sources, const TablePattern& pattern,
                 Resyncs& into) {
  // The source's name for a table comes first, and the destination's is the fallback.
  for (const auto name : {&TableStatus::source_table, &TableStatus::destination_table}) {
    bool found = false;
    for (const SourceStatus& source : sources) {
      for (const TableStatus& table : source.tables) {
        if (!table.is_copied() || !pattern.matches(table.*name)) continue;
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

// What the command's words ask for.
struct ResyncOptions {
  std::vector<std::string> patterns;
  bool all = false;
  bool retype = false;

  // For when no table is named.
  [[nodiscard]] const char* whole() const {
    return all ? "every table" : "every table without native types";
  }
};

void store_resyncs(const Config& config, const ResyncOptions& options) {
  const bool all = options.patterns.empty();
  DestinationHandle handle(config, DestinationHandle::IfInUse::kShare);
  handle.destination().connect();
  const PipelineStatus stored = admin::stored_status(config, &handle.destination());
  if (!stored.destination_error.empty()) throw Error(Fault::kTransient, stored.destination_error);
  const Resyncs chosen = choose_resyncs(stored.sources, options.patterns);
  for (const SourceConfig& source : config.sources) {
    std::set<TableName> tables;
    for (const auto& [name, table] : chosen) {
      if (name == source.name && table) tables.insert(*table);
    }
    if (tables.empty() && !all) continue;
    for_source(source.name, [&] {
      admin::change_requests(config, source, handle.destination(), [&](Requests& requests) {
        requests.resync_all = requests.resync_all || options.all;
        requests.resync_tables.insert(tables.begin(), tables.end());
        if (!options.retype) return;
        requests.retype_all = requests.retype_all || all;
        requests.retype_tables.insert(tables.begin(), tables.end());
      });
    });
    const auto tell = [&](const std::string& what) {
      fmt::print("{}: {} is reloaded when walferry next runs\n", observe::printable(source.name),
                 what);
    };
    if (all) tell(options.whole());
    for (const TableName& table : tables) tell(observe::printable(table));
  }
}

// Takes back those for the named tables, or with no pattern all.
void cancel_resyncs(const std::string& source, const std::vector<Order>& queued,
                    const std::vector<std::string>& patterns,
                    const std::function<void(const Order&)>& cancel) {
  const auto tables = each_of(patterns, &TablePattern::parse);
  bool found = false;
  for (const Order& order : queued) {
    const bool is_reload =
        order.action == Order::Action::kResync || order.action == Order::Action::kRetype;
    if (!is_reload || (!tables.empty() && !(order.table && any_matches(tables, {*order.table})))) {
      continue;
    }
    cancel(order);
    found = true;
    fmt::print("{}: took back the {} of {}\n", observe::printable(source),
               observe::action_name(order.action),
               order.table ? observe::printable(*order.table) : "every table");
  }
  if (!found) fmt::print("{}: no such resync is queued\n", observe::printable(source));
}

int take_back(const ConfigFlags& flags, const std::vector<std::string>& from,
              const std::vector<std::string>& patterns) {
  const auto found = find_running(flags);
  if (const auto* running = std::get_if<Running>(&found)) {
    for (const SourceStatus& source : running->sources(from)) {
      cancel_resyncs(source.name, source.queued, patterns,
                     [&](const Order& order) { running->client.cancel(source.name, order); });
    }
    return kExitDone;
  }
  const Config config = load_config_instead(flags, std::get<NotRunning>(found));
  const std::vector<SourceConfig> sources = choose_sources(config.sources, from);
  DestinationIfUp destination(config);
  for (const SourceConfig& source : sources) {
    for_source(source.name, [&] {
      admin::change_requests(config, source, destination.require(), [&](Requests& requests) {
        const std::set<Order> queued = reloads_in(requests);
        cancel_resyncs(source.name, {queued.begin(), queued.end()}, patterns,
                       [&](const Order& order) { set_reload(requests, order, false); });
      });
    });
  }
  return kExitDone;
}

// Of each kind of difference, in each table.
constexpr std::size_t kKeysInText = 20;
constexpr std::size_t kKeysInJson = 10'000;

// A running walferry knows at once how far a table is stored, while its checkpoint says so only
// after an interval. So its listener is asked, until that fails or turns out to be another setup's.
verify::Flush flush_by_listener(const Config& config, const Destination& destination) {
  const auto gone =
      std::make_shared<std::atomic<bool>>(config.listen.empty() || config.listen.ends_with(":0"));
  return [&config, &destination, gone](const std::string& source, const TableName& table,
                                       Lsn position) -> std::optional<Lsn> {
    if (*gone) return std::nullopt;
    try {
      const Flushed flushed = observe::Client(config.listen, [&] {
                                return config.token;
                              }).flush(source, table, position);
      if (flushed.name == config.name && flushed.destination == destination.describe()) {
        return flushed.stored;
      }
    } catch (const Error& error) {
      log::debug("going by the checkpoint: {}", error.what());
    }
    *gone = true;
    return std::nullopt;
  };
}

}  // namespace

int status_command(Arguments& arguments) {
  ConfigFlags flags;
  bool json = false;
  arguments.setup_options(flags);
  arguments.flag("--json", "Print one JSON document, for scripts", json);
  arguments.example("walferry status -c walferry.toml");
  arguments.example("walferry status --json | jq '.sources[].slot.retained_bytes'");
  arguments.parse();

  const auto found = find_running(flags);
  if (const auto* running = std::get_if<Running>(&found)) {
    fmt::print("{}", json ? running->status_json + "\n" : observe::status_text(running->status));
    return kExitDone;
  }
  const auto& absent = std::get<NotRunning>(found);
  Config config = load_config_instead(flags, absent);
  config.stream.timeout = std::min(config.stream.timeout, kLongestWait);
  config.destination.timeout = std::min(config.destination.timeout, kLongestWait);
  DestinationIfUp destination(config);
  PipelineStatus status = admin::stored_status(config, destination.get());
  status.destination = destination.address();
  if (destination.get() == nullptr) status.destination_error = destination.error();
  if (json) {
    fmt::print("{}\n", observe::status_to_json(status, false));
  } else {
    fmt::print("{}\nThis is from the slots and the stored progress, because {}.\n",
               observe::status_text(status), absent.reason);
  }
  return kExitDone;
}

int resync_command(Arguments& arguments) {
  ConfigFlags flags;
  ResyncOptions options;
  bool cancel = false;
  std::vector<std::string> from;
  arguments.list({"TABLE", "", "Tables or patterns, by their source names"}, options.patterns);
  arguments.flag("--all", "Every table", options.all);
  arguments.flag("--retype",
                 "Take up the present default types; alone, for all tables that lack them",
                 options.retype);
  arguments.flag("--cancel", "Take back resyncs that are still queued", cancel);
  arguments.list({"--from", "SOURCE", "Only from this source; may be repeated (all)"}, from);
  arguments.setup_options(flags);
  arguments.example("walferry resync app.orders -c walferry.toml");
  arguments.example("walferry resync 'app.*' --from jp");
  arguments.example("walferry resync --all --from jp    # also mends a gap, such as a lost slot");
  arguments.example("walferry resync --retype app.orders");
  arguments.parse();

  if (cancel) return take_back(flags, from, options.patterns);
  if (options.patterns.empty() ? !options.all && !options.retype : options.all) {
    fail(Fault::kConfig, "either name the tables to reload, or give --all");
  }
  const auto found = find_running(flags);
  if (const auto* absent = std::get_if<NotRunning>(&found)) {
    Config config = load_config_instead(flags, *absent);
    config.sources = choose_sources(config.sources, from);
    store_resyncs(config, options);
    return kExitDone;
  }
  const auto& running = std::get<Running>(found);
  for (const auto& [source, table] : choose_resyncs(running.sources(from), options.patterns)) {
    running.client.post(options.retype ? "retype" : "resync", {source, table});
    if (options.retype && options.all) running.client.post("resync", {source, table});
    const SourceState state = choose_sources(running.status.sources, {source}).front().state;
    const bool mends_gap = state == SourceState::kStopped && options.all;
    const char* obstacle =
        mends_gap ? nullptr : shared_trouble(state, running.status.destination_error.empty());
    const std::string what = table ? observe::printable(*table) : options.whole();
    if (obstacle == nullptr || state == SourceState::kConnecting) {
      fmt::print("{}: reloading {}\n", observe::printable(source), what);
    } else {
      fmt::print("{}: reloading {} is queued, as {}\n", observe::printable(source), what, obstacle);
    }
  }
  return kExitDone;
}

int verify_command(Arguments& arguments) {
  ConfigFlags flags;
  std::vector<std::string> tables;
  std::vector<std::string> from;
  verify::VerifyRequest request;
  bool json = false;
  arguments.list({"TABLE", "", "Tables or patterns, by their source names (all)"}, tables);
  arguments.list({"--from", "SOURCE", "Only from this source; may be repeated (all)"}, from);
  arguments.flag("--repair", "Mend the differences, and check them again", request.repair);
  arguments.flag("--json", "Print one JSON document, for scripts", json);
  arguments.setup_options(flags);
  arguments.example("walferry verify -c walferry.toml");
  arguments.example("walferry verify app.orders --from jp --repair");
  arguments.example("walferry verify --json | jq '.tables[].keys'");
  arguments.parse();

  const Config config = load_config(flags);
  request.sources = choose_sources(config.sources, from);
  for (const std::string& text : tables) request.tables.push_back(TablePattern::parse(text));
  request.keys_named = json ? kKeysInJson : kKeysInText;
  request.report = [&](const verify::TableVerdict& table) {
    if (json) return;
    fmt::print("{}", verify::table_text(table));
    static_cast<void>(std::fflush(stdout));
  };
  DestinationIfUp destination(config);
  request.flush = flush_by_listener(config, destination.require());

  const verify::Verdict verdict = verify::compare_all(config, destination.require(), request);
  fmt::print("{}",
             json ? verify::verdict_json(verdict) : verify::summary_text(verdict, request.repair));
  return verdict.equal() ? kExitDone : kExitFailed;
}

}  // namespace walferry::cli
