#include "clickhouse/client/cluster.h"

#include <set>

#include "base/error.h"

namespace walferry::clickhouse {

Cluster::Cluster(const DestinationConfig& config) : config_(config.clickhouse) {
  servers_.push_back(std::make_unique<Server>(config.url, config));
  for (const std::string& url : config_.cluster_urls) {
    servers_.push_back(std::make_unique<Server>(url, config));
    nodes_.push_back({.server = servers_.back().get()});
  }
  if (nodes_.empty())
    nodes_.push_back({&entry(), sharded() ? " ON CLUSTER " + literal(name()) : ""});
}

void Cluster::connect() {
  for (const auto& server : servers_) server->probe();
  static_cast<void>(topology());
}

std::string Cluster::engine(std::string_view path, std::string_view arguments) {
  if (!replicated()) return fmt::format("ReplacingMergeTree({})", arguments);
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
    if (entry().facts().table_settings.contains(setting)) {
      settings.push_back(fmt::format("{} = {}", setting, value));
    }
  }
  return settings;
}

// Each of these, set otherwise by a reader, could bring back an old row or leave out a live one.
std::string Cluster::final_settings(bool with_overlay) const {
  const auto& known = entry().facts().settings;
  const bool exact_indexes = known.contains("use_skip_indexes_if_final_exact_mode");
  std::vector<std::string> settings = {
      exact_indexes ? "use_skip_indexes_if_final_exact_mode = 1" : "use_skip_indexes_if_final = 0",
      "optimize_move_to_prewhere_if_final = 0", "do_not_merge_across_partitions_select_final = 0"};
  // Before FINAL, a row policy would hide a delete marker and not the row that it deletes.
  if (known.contains("apply_row_policy_after_final")) {
    settings.emplace_back("apply_row_policy_after_final = 1");
  }
  if (sharded()) settings.emplace_back("skip_unavailable_shards = 0");
  if (with_overlay && known.contains("enable_shared_storage_snapshot_in_query")) {
    settings.emplace_back("enable_shared_storage_snapshot_in_query = 0");
  }
  return join(settings);
}

std::string Cluster::arguments(const TableName& table) const {
  if (table.space.find('.') != std::string::npos) {
    fail(Fault::kConfig,
         "{}: on a cluster, ClickHouse cannot address a database with a dot in its name; set "
         "`database` to another",
         table.text());
  }
  return join({literal(name()), literal(table.space), literal(table.table)});
}

// The function takes its columns from the shards' table at each insert. A Distributed table has a
// list of its own, and would cut values down to it while that is out of date.
std::string Cluster::insert_target(const TableName& table, std::string_view shard_by) const {
  if (!sharded()) return identifier(table);
  return fmt::format("FUNCTION cluster({}, {})", arguments(table), shard_by);
}

Settings Cluster::insert_settings() {
  // walferry's own columns are such in an adopted table.
  Settings settings = {{"insert_allow_materialized_columns", "1"}};
  if (sharded()) {
    settings.emplace_back("distributed_foreground_insert", "1");
    settings.emplace_back("skip_unavailable_shards", "0");
  }
  if (replicated()) settings.emplace_back("insert_quorum", config_.insert_quorum);
  return settings;
}

const Cluster::Topology& Cluster::topology() {
  if (const std::scoped_lock lock(mutex_); topology_) return *topology_;
  Topology found = read_topology();
  const std::scoped_lock lock(mutex_);
  if (!topology_) topology_ = std::move(found);
  return *topology_;
}

Cluster::Topology Cluster::read_topology() const {
  if (!sharded()) return {.replicated = config_.replicated.value_or(false)};
  const std::vector<Row> hosts = entry().select(
      fmt::format("SELECT toString(shard_weight), toString(replica_num) FROM system.clusters "
                  "WHERE cluster = {} ORDER BY shard_num, replica_num",
                  literal(name())));
  if (hosts.empty()) {
    fail(Fault::kConfig,
         "destination.cluster: ClickHouse at {} has no cluster \"{}\"; use a name from "
         "system.clusters",
         entry().address(), name());
  }
  std::set<std::string> addresses;
  for (const Node& node : nodes_) addresses.insert(node.server->address());
  if (!config_.cluster_urls.empty() && addresses.size() != hosts.size()) {
    fail(Fault::kConfig,
         "destination.cluster_urls: cluster \"{}\" has {} servers, and the list has {}; give the "
         "HTTP address of each",
         name(), hosts.size(), addresses.size());
  }
  std::vector<std::string> weights;
  for (const Row& host : hosts) {
    if (host.at(1) == "1") weights.push_back(host.at(0));
  }
  return {join(weights, ","), config_.replicated.value_or(weights.size() < hosts.size())};
}

}  // namespace walferry::clickhouse
