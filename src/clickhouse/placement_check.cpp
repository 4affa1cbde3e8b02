#include "clickhouse/placement_check.h"

#include <algorithm>

#include "clickhouse/ddl/catalog.h"
#include "clickhouse/ddl/census.h"

namespace walferry::clickhouse {
namespace {

// None for a user who may not see them.
std::vector<std::string> clusters_with_replicas(Server& server) {
  try {
    return each_of(server.select("SELECT DISTINCT cluster FROM system.clusters GROUP BY cluster, "
                                 "shard_num HAVING count() > 1 AND max(is_local) = 1 ORDER BY 1"),
                   [](const Row& row) { return row.at(0); });
  } catch (const ServerError& error) {
    if (error.code() != kAccessDenied) throw;
    return {};
  }
}

bool has_replica_macros(Server& server) {
  try {
    return server.finds("SELECT getMacro('shard') || getMacro('replica')");
  } catch (const ServerError& error) {
    if (error.code() != kNotConfigured) throw;
    return false;
  }
}

}  // namespace

std::vector<std::string> PlacementCheck::run(const std::string& database) {
  const std::scoped_lock lock(mutex_);
  const std::size_t told = notices_.size();
  cluster_.refresh();
  for (const std::string& name : {database, config_.state_database}) {
    const Placement placement = cluster_.placement(name);
    if (!placement.refusal.empty()) throw Error(Fault::kConfig, placement.refusal);
    if (placement.cluster.empty()) check_on_one_server(name, placement);
  }
  const Placement placement = cluster_.placement(database);
  if (placement.replication == Replication::kTables && !has_replica_macros(cluster_.entry())) {
    notice(
        "this and every table need the macros {shard} and {replica} on each server, and the one at "
        "the URL lacks them; add them to its configuration");
  }
  // The servers must be able to reach each other, which nothing else may try for a long time.
  if (placement.can_lag()) {
    static_cast<void>(cluster_.across_servers(database, {database, ""}));
    static_cast<void>(take_census(cluster_, {database, ""}));
  }
  return {notices_.begin() + static_cast<std::ptrdiff_t>(told), notices_.end()};
}

void PlacementCheck::check_on_one_server(const std::string& database, const Placement& placement) {
  // A service's own address is its to look after.
  if (placement.replication == Replication::kCloud) return;
  Server& server = cluster_.entry();
  if (!surroundings_) surroundings_ = {server.is_several(), clusters_with_replicas(server)};
  if (surroundings_->several_at_address) {
    fail(Fault::kConfig,
         "{} leads to several ClickHouse servers, and the database {} would be on only one at a "
         "time; set destination.cluster, give the database the engine Replicated, or use the "
         "address of one server",
         server.address(), database);
  }
  if (placement.replicated() || config_.clickhouse.replicated || surroundings_->clusters.empty()) {
    return;
  }
  const std::string problem = fmt::format(
      "ClickHouse at {} has replicas (see {} in system.clusters), and the database {} is not "
      "copied to them; set destination.cluster, or give the database the engine Replicated, or set "
      "destination.replicated = false to keep the copy on this server",
      server.address(), join(surroundings_->clusters), database);
  // What has run like this is not stopped.
  const TableName state{config_.state_database, "state"};
  if (cluster_.placement(state.space).replicated() || !has_table(server, state)) {
    throw Error(Fault::kConfig, problem);
  }
  if (database == state.space) notice(problem);
}

void PlacementCheck::notice(std::string text) {
  if (std::ranges::count(notices_, text) == 0) notices_.push_back(std::move(text));
}

}  // namespace walferry::clickhouse
