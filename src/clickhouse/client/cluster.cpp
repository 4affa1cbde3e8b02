#include "clickhouse/client/cluster.h"

#include <algorithm>
#include <set>

#include "base/error.h"
#include "base/log.h"
#include "model/values.h"

namespace walferry::clickhouse {
namespace {

using namespace std::chrono_literals;

// A timeout's text goes "is not finished on 1 of 2 hosts (0 of them are currently executing".
std::optional<std::size_t> hosts_that_have_not_begun(const ServerError& error) {
  constexpr std::string_view kBefore = "is not finished on ";
  if (!error.says(kTimeoutExceeded, kBefore) || !error.says(kTimeoutExceeded, "(0 of them are")) {
    return std::nullopt;
  }
  std::string_view text = error.what();
  text.remove_prefix(text.find(kBefore) + kBefore.size());
  return values::parse_number<std::size_t>(text.substr(0, text.find(' ')));
}

}  // namespace

void Node::execute(std::string_view statement, Settings settings) const {
  if (on_cluster.empty()) return server->execute(statement, std::move(settings));
  if (cluster->topology()->replicates_tables()) {
    return cluster->execute_on(cluster->name(), statement, std::move(settings));
  }
  // Here an insert needs every server too.
  settings.emplace_back("distributed_ddl_output_mode", "throw");
  server->execute(statement, std::move(settings));
}

Cluster::Cluster(const DestinationConfig& config)
    : config_(config.clickhouse), state_database_(config.state_database), timeout_(config.timeout) {
  servers_.push_back(std::make_unique<Server>(config.url, config));
  for (const std::string& url : config_.cluster_urls) {
    servers_.push_back(std::make_unique<Server>(url, config));
    nodes_.push_back({this, servers_.back().get()});
  }
  if (nodes_.empty())
    nodes_.push_back({this, &entry(), sharded() ? " ON CLUSTER " + literal(name()) : ""});
}

void Cluster::connect() {
  // A service that is waking from idle, or a server that is starting, answers that it is not ready.
  for (Backoff backoff(2s);;) {
    try {
      for (const auto& server : servers_) server->probe();
      static_cast<void>(read_topology());
      return;
    } catch (const ServerError& error) {
      if (error.fault() != Fault::kTransient) throw;
      if (!backoff.failing()) log::info("{}; waiting for it", error.what());
      if (!backoff.pause(timeout_)) throw;
    }
  }
}

void Cluster::refresh() {
  if (topology()->age() > 1s) static_cast<void>(read_topology());
}

std::string Cluster::engine(const std::string& database, std::string_view path,
                            std::string_view arguments) {
  const Placement where = placement(database);
  if (!where.refusal.empty()) throw Error(Fault::kConfig, where.refusal);
  if (where.replication == Replication::kDatabase) {
    return fmt::format("ReplicatedReplacingMergeTree({})", arguments);
  }
  if (where.replication != Replication::kTables) {
    return fmt::format("ReplacingMergeTree({})", arguments);
  }
  // The path holds no table name, because names change hands in a swap.
  return fmt::format(
      "ReplicatedReplacingMergeTree('/clickhouse/tables/walferry/{}/{{shard}}', '{{replica}}', {})",
      path, arguments);
}

std::vector<std::string> Cluster::table_settings() const {
  return known_settings({
      {"fsync_after_insert", 1},
      {"fsync_part_directory", 1},
      // Otherwise a merge would trade parts that are on the disk for one that is not yet.
      {"min_rows_to_fsync_after_merge", 1},
      // One merge for about eleven small inserts, in place of one for five.
      {"merge_selector_base", 12},
      // A bulk insert then syncs a few files, and not two for each column.
      {"min_level_for_wide_part", 1},
      // Starting the compressor for these few bytes is a twentieth of a small insert's work.
      {"compress_marks", 0},
      {"compress_primary_key", 0},
  });
}

std::vector<std::string> Cluster::known_settings(
    std::initializer_list<std::pair<std::string_view, int>> wanted) const {
  std::vector<std::string> settings;
  for (const auto& [setting, value] : wanted) {
    if (entry().facts().table_settings.may_state(setting, std::to_string(value))) {
      settings.push_back(fmt::format("{} = {}", setting, value));
    }
  }
  return settings;
}

std::string Cluster::arguments(const std::string& cluster, const TableName& table) {
  if (table.space.find('.') != std::string::npos) {
    fail(Fault::kConfig,
         "{}: on a cluster, ClickHouse cannot address a database with a dot in its name; set "
         "`database` to another",
         table.text());
  }
  return join({literal(cluster), literal(table.space), literal(table.table)});
}

std::string Cluster::across_servers(const std::string& database, const TableName& table) {
  const std::string cluster = placement(database).cluster;
  return cluster.empty() ? identifier(table)
                         : "clusterAllReplicas(" + arguments(cluster, table) + ")";
}

Settings Cluster::sparing(const std::string& database) {
  return {{"skip_unavailable_shards", placement(database).can_lag() ? "1" : "0"}};
}

std::string Cluster::on_each_server(const std::string& database, const std::string& query) {
  const std::string cluster = placement(database).cluster;
  return cluster.empty() ? query
                         : fmt::format("SELECT * FROM clusterAllReplicas({}, view({}))",
                                       literal(cluster), query);
}

std::string Cluster::all_rows(const TableName& table) {
  return placement(table.space).replicated() ? across_shards(table)
                                             : across_servers(table.space, table);
}

// The statement goes to all replicas, since the next request may reach any of them.
void Cluster::catch_up(const TableName& table) {
  const Placement where = placement(table.space);
  if (!where.replicated() || (where.cluster.empty() && where.replicas == 1)) return;
  const Settings settings = {{"receive_timeout", std::to_string(entry().patience().count())}};
  // The queue of ON CLUSTER keeps only its last entries for a server that is down, so none is added
  // where one server is all that is left.
  const bool alone = where.cluster.empty() || take_attendance(where.cluster).up.size() == 1;
  const auto sync = [&](const Node& node) {
    const auto statement = [&](const std::string& on) {
      return fmt::format("SYSTEM SYNC REPLICA{} {} LIGHTWEIGHT", on, identifier(table));
    };
    if (alone) return node.server->execute(statement(""), settings);
    if (sharded()) return node.execute(statement(node.on_cluster), settings);
    execute_on(where.cluster, statement(" ON CLUSTER " + literal(where.cluster)), settings);
  };
  for (Backoff backoff(500ms);;) {
    try {
      std::ranges::for_each(nodes_, sync);
      return;
    } catch (const ServerError& error) {
      // A table that was made before the database had replicas, and is yet to be swapped.
      if (error.says(kBadArguments, "is not replicated")) return;
      // A replica's table is read-only for a moment after it is made.
      if (error.code() != kTableIsReadOnly || !backoff.pause(3s)) throw;
    }
  }
}

// Inserts with parallel quorums leave select_sequential_consistency nothing to go by, except on
// Cloud.
void Cluster::await_rows(const TableName& table) {
  if (placement(table.space).replication != Replication::kCloud) catch_up(table);
}

void Cluster::read_pooled(const TableName& table, const Read& read) {
  const Placement where = placement(table.space);
  if (!where.replicated() || where.replication == Replication::kCloud) {
    return read(across_shards(table), {});
  }
  // With a whole quorum down, the newest rows may be only there. Once the others have caught up,
  // they have all rows for as long as the same servers are down. One alone syncs at no cost.
  if (where.cluster.empty()) {
    catch_up(table);
  } else if (const Attendance now = take_attendance(where.cluster); now.down == 0) {
    caught_up_on_.exchange({});
  } else if (now.down >= least_quorum(where) &&
             (now.up.size() == 1 ||
              caught_up_on_.with([&](auto& tables) { return tables[table] != now.up; }))) {
    catch_up(table);
    caught_up_on_.with([&](auto& tables) { tables[table] = now.up; });
  }
  // It would hide all that came after the last insert with insert_quorum_parallel = 0.
  const Settings::value_type unordered = {"select_sequential_consistency", "0"};
  // The read itself would pass over a shard whose replicas are all down.
  const auto require_each_shard = [&] {
    if (!sharded()) return;
    static_cast<void>(
        entry().select("SELECT toString(count()) FROM " + across_shards(table), {unordered}));
  };
  Settings settings = sparing(table.space);
  settings.push_back(unordered);
  require_each_shard();
  read(across_servers(table.space, table), std::move(settings));
  require_each_shard();
}

// Older releases wait for every host, whatever distributed_ddl_output_mode says, and the newer ones
// for a host that has only just gone. Such a host carries the statement out when it is back.
void Cluster::execute_on(const std::string& cluster, std::string_view statement,
                         Settings settings) {
  if (some_are_down_) {
    settings.emplace_back("distributed_ddl_task_timeout",
                          std::to_string(std::min(entry().patience(), 2s).count()));
  }
  try {
    entry().execute(statement, std::move(settings));
    some_are_down_ = false;
  } catch (const ServerError& error) {
    const std::optional<std::size_t> late = hosts_that_have_not_begun(error);
    const bool only_those_down = late && *late <= take_attendance(cluster).down;
    some_are_down_ = only_those_down;
    if (!only_those_down) throw;
  }
}

Cluster::Attendance Cluster::take_attendance(const std::string& cluster) const {
  Attendance attendance;
  std::size_t listed = 0;
  for (const Row& row : entry().select(
           fmt::format("SELECT '' FROM system.clusters WHERE cluster = {0} UNION ALL "
                       "SELECT * FROM clusterAllReplicas({0}, view(SELECT {1} AS server))",
                       literal(cluster), kServerName),
           {{"skip_unavailable_shards", "1"}})) {
    if (row.at(0).empty()) {
      ++listed;
    } else {
      attendance.up.insert(row.at(0));
    }
  }
  attendance.down = listed - std::min(listed, attendance.up.size());
  return attendance;
}

// The function takes its columns from the shards' table at each insert. A Distributed table has a
// list of its own, and would cut values down to it while that is out of date.
std::string Cluster::insert_target(const TableName& table, std::string_view shard_by) const {
  if (!sharded()) return identifier(table);
  return fmt::format("FUNCTION cluster({}, {})", arguments(name(), table), shard_by);
}

// A majority, but two replicas have none to spare. The server's own "auto" would stop all inserts
// while one of two is down, and waits for ever where a table has only one.
std::size_t Cluster::least_quorum(const Placement& placement) const {
  if (const auto given = values::parse_number<std::size_t>(config_.insert_quorum)) return *given;
  const std::size_t majority = (placement.replicas / 2) + 1;
  const bool allowed = entry().facts().settings.allows("insert_quorum", std::to_string(majority));
  return placement.replicas > 2 && allowed ? majority : 1;
}

void Cluster::insert(const std::string& database, const std::function<void(Settings)>& send) {
  // walferry's own columns are such in an adopted table.
  Settings settings = {{"insert_allow_materialized_columns", "1"}};
  if (sharded()) {
    settings.emplace_back("distributed_foreground_insert", "1");
    settings.emplace_back("skip_unavailable_shards", "0");
  }
  const Placement where = placement(database);
  if (!where.replicated() || where.replication == Replication::kCloud) return send(settings);
  settings.emplace_back("insert_quorum_parallel", "1");
  settings.emplace_back("insert_quorum_timeout",
                        std::to_string(std::chrono::milliseconds(entry().patience()).count()));
  const auto send_to = [&](std::size_t quorum) {
    Settings all = settings;
    all.emplace_back("insert_quorum", std::to_string(quorum));
    send(std::move(all));
  };
  const std::size_t least = least_quorum(where);
  if (config_.insert_quorum != "auto" || least > 1) return send_to(least);
  if (where.replicas != 1 && entry().facts().settings.allows("insert_quorum", "2") &&
      Clock::now() >= alone_until_.get()) {
    try {
      send_to(2);
      alone_until_.exchange({});
      return;
    } catch (const ServerError& error) {
      if (error.code() != kTooFewLiveReplicas && error.code() != kUnknownStatusOfInsert) throw;
      caught_up_on_.exchange({});
      if (alone_until_.exchange(Clock::now() + timeout_) == Clock::time_point{}) {
        log::warn("until a second replica takes inserts, they wait for only one: {}", error.what());
      }
    }
  }
  // A quorum in the user's profile is the cluster's own rule, and stands.
  send(std::move(settings));
}

std::shared_ptr<const Topology> Cluster::topology() {
  std::shared_ptr<const Topology> known = topology_.get();
  return known && !known->is_due() ? known : read_topology();
}

std::shared_ptr<const Topology> Cluster::read_topology() {
  auto found = std::make_shared<const Topology>(entry(), config_, state_database_);
  std::set<std::string> addresses;
  for (const Node& node : nodes_) addresses.insert(node.server->address());
  if (!config_.cluster_urls.empty() && addresses.size() != found->servers()) {
    fail(Fault::kConfig,
         "destination.cluster_urls: cluster \"{}\" has {} servers, and the list has {}; give the "
         "HTTP address of each",
         name(), found->servers(), addresses.size());
  }
  topology_.exchange(found);
  return found;
}

}  // namespace walferry::clickhouse
