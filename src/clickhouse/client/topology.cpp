#include "clickhouse/client/topology.h"

#include <algorithm>
#include <set>
#include <vector>

#include "base/error.h"
#include "clickhouse/client/sql.h"
#include "model/values.h"

namespace walferry::clickhouse {
namespace {

constexpr const char* kCloudCluster = "default";
// In the Keeper path of a database that walferry has made.
constexpr std::string_view kMadeBeside = "_walferry_";

std::size_t count_in(const std::string& text) {
  return values::parse_number<std::size_t>(text).value_or(0);
}

std::vector<Row> read_clusters(Server& server, const std::string& query) {
  try {
    return server.select(query, {{"max_query_size", kLongestStatement}});
  } catch (const ServerError& error) {
    if (error.code() != kAccessDenied) throw;
    fail(Fault::kConfig,
         "the ClickHouse user may not see which servers hold the tables; grant it SELECT ON "
         "system.clusters, and `walferry check` then names what else it lacks");
  }
}

}  // namespace

Topology::Topology(Server& server, const ClickHouseConfig& config,
                   const std::string& state_database)
    : config_(&config) {
  if (server.facts().cloud) {
    read_sizes(server, {kCloudCluster});
    usual_ = across(Replication::kCloud, kCloudCluster);
    if (config.cluster.empty()) return;
    fail(Fault::kConfig,
         "destination.cluster: ClickHouse Cloud shares each table among its servers by itself; "
         "remove `cluster`");
  }
  if (!config.cluster.empty()) {
    read_cluster(server);
  } else if (config.replicated.value_or(false)) {
    usual_ = {.replication = Replication::kTables, .replicas = 0};
  }
  std::vector<std::string> replicated;
  for (Row& row : server.select(fmt::format(
           "SELECT name, if(engine = 'Replicated', engine_full, '') FROM system.databases "
           "ORDER BY position(engine_full, {}) > 0, name",
           literal(kMadeBeside)))) {
    if (!row.at(1).empty()) replicated.push_back(row.at(0));
    databases_.emplace(std::move(row.at(0)), std::move(row.at(1)));
  }
  if (replicated.empty() || !config.cluster.empty() || config.replicated == false) return;
  model_ = replicated.front();
  const auto state = databases_.find(state_database);
  follows_model_ = state == databases_.end() || !state->second.empty();
  read_sizes(server, replicated);
}

void Topology::read_cluster(Server& server) {
  const std::string& name = config_->cluster;
  const std::vector<Row> shards = read_clusters(
      server,
      fmt::format("SELECT toString(any(shard_weight)), toString(count()), "
                  "toString(min(internal_replication)) FROM system.clusters WHERE cluster = {} "
                  "GROUP BY shard_num ORDER BY shard_num",
                  literal(name)));
  if (shards.empty()) {
    fail(Fault::kConfig,
         "destination.cluster: ClickHouse at {} has no cluster \"{}\"; use a name from "
         "system.clusters",
         server.address(), name);
  }
  usual_ = {.cluster = name, .replicas = count_in(shards.front().at(1))};
  servers_ = 0;
  std::vector<std::string> weights;
  // With one replica the setting makes no difference.
  std::set<bool> internal;
  for (const Row& shard : shards) {
    const std::size_t replicas = count_in(shard.at(1));
    weights.push_back(shard.at(0));
    servers_ += replicas;
    usual_.replicas = std::min(usual_.replicas, replicas);
    if (replicas > 1) internal.insert(shard.at(2) == "1");
  }
  shards_ = join(weights, ",");
  if (internal.size() > 1) {
    fail(Fault::kConfig,
         "destination.cluster: only some shards of \"{}\" have internal_replication = true, and "
         "no one table engine suits both kinds; give all shards the same",
         name);
  }
  const bool replicated = config_->replicated.value_or(internal.contains(true));
  if (internal.contains(!replicated)) {
    fail(Fault::kConfig,
         "destination.replicated: cluster \"{}\" has internal_replication = {}, so {}; remove "
         "`replicated`, or change the cluster",
         name, !replicated,
         replicated ? "each row would be written to every replica and then copied between them too"
                    : "each row would reach only one replica");
  }
  if (replicated) usual_.replication = Replication::kTables;
}

void Topology::read_sizes(Server& server, const std::vector<std::string>& clusters) {
  for (const std::string& name : clusters) sizes_[name];
  const auto names = each_of(clusters, [](const std::string& name) { return literal(name); });
  for (const Row& row : read_clusters(
           server,
           fmt::format("SELECT cluster, toString(uniqExact(shard_num)), toString(count()) FROM "
                       "system.clusters WHERE cluster IN ({}) GROUP BY cluster",
                       join(names)))) {
    sizes_[row.at(0)] = {count_in(row.at(1)), count_in(row.at(2))};
  }
}

bool Topology::is_due() const {
  using namespace std::chrono_literals;
  // A Replicated database lists no servers while Keeper is away.
  const auto is_unknown = [](const auto& cluster) { return cluster.second.servers == 0; };
  return !sizes_.empty() && age() > (std::ranges::any_of(sizes_, is_unknown) ? 2s : 60s);
}

Placement Topology::of(const std::string& database) const {
  const auto found = databases_.find(database);
  Placement placement = usual_;
  if (found == databases_.end()) {
    if (follows_model_) placement = beside_model(database);
  } else if (!found->second.empty()) {
    placement = in_replicated(database);
  }
  const std::size_t quorum = count_in(config_->insert_quorum);
  if (placement.replicated() && placement.replication != Replication::kCloud &&
      placement.replicas != 0 && quorum > placement.replicas) {
    placement.refusal = fmt::format(
        "destination.insert_quorum asks for {} replicas, and {} has a shard with only {}; lower "
        "it, or remove it",
        quorum, database, placement.replicas);
  }
  return placement;
}

Placement Topology::across(Replication replication, const std::string& cluster) const {
  const std::size_t servers = sizes_.at(cluster).servers;
  return {replication, servers > 1 ? cluster : "", servers};
}

Placement Topology::in_replicated(const std::string& database) const {
  Placement refused = usual_;
  const std::string start = fmt::format("the database {} has the engine Replicated", database);
  if (!config_->cluster.empty()) {
    refused.refusal = start +
                      ", which passes statements on by itself and takes no ON CLUSTER; remove "
                      "destination.cluster, or choose an Atomic database";
  } else if (config_->replicated == false) {
    refused.refusal = start +
                      ", so each replica would have the tables and only one their rows; remove "
                      "destination.replicated";
  } else if (sizes_.at(database).shards > 1) {
    refused.refusal = start +
                      " and several shards, so a row's versions would not meet; choose an Atomic "
                      "database and set destination.cluster";
  } else {
    // A replica that was down when walferry made the database is not yet in its cluster.
    const bool is_short = databases_.at(database).find(kMadeBeside) != std::string::npos &&
                          sizes_.at(model_).servers > sizes_.at(database).servers;
    return across(Replication::kDatabase, is_short ? model_ : database);
  }
  return refused;
}

// The engine reads Replicated('path', 'shard', 'replica'), and may go on with settings. The new
// path follows from the model's, so that a replica which makes the database late joins the others.
Placement Topology::beside_model(const std::string& database) const {
  Placement placement = across(Replication::kDatabase, model_);
  std::string engine = databases_.at(model_);
  const std::size_t path_end = engine.find("', '");
  const std::size_t replica = path_end == std::string::npos ? path_end : engine.rfind("', '");
  const bool fits_all = replica != std::string::npos &&
                        (placement.replicas == 1 || engine.find('{', replica) != std::string::npos);
  if (!fits_all || sizes_.at(model_).shards > 1) {
    placement.refusal = fmt::format(
        "the database {0} is missing, and cannot be made like the Replicated database {1}, {2}; "
        "create {0} on each replica, with ENGINE = Replicated and one shard, or set "
        "destination.replicated = false to keep the copy on this server",
        database, model_,
        fits_all ? "which has several shards" : "whose replicas are not named by a macro");
    return placement;
  }
  engine.insert(engine.find_last_not_of('/', path_end - 1) + 1,
                fmt::format("{}{}", kMadeBeside, fingerprint(database)));
  placement.creation = fmt::format(
      "{} ENGINE = {}", placement.cluster.empty() ? "" : " ON CLUSTER " + literal(model_), engine);
  return placement;
}

}  // namespace walferry::clickhouse
