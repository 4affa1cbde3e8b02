#include "clickhouse/ddl/census.h"

#include <algorithm>

#include "base/timing.h"
#include "clickhouse/ddl/swap.h"

namespace walferry::clickhouse {
namespace {

// Each row has a server, a table, its comment and its columns' hash. A server's own has no table.
// The user's columns are left out, as they may be on only some shards.
std::string census_query(const TableName& name, const std::string& prefix) {
  const auto wanted = [&](std::string_view table) {
    return fmt::format(
        "database = {} AND ({} = {}{})", literal(name.space), table, literal(name.table),
        prefix.empty() ? "" : fmt::format(" OR startsWith({}, {})", table, literal(prefix)));
  };
  return fmt::format(
      "SELECT {} AS server, part, max(note) AS marker, toString(sum(hash)) AS shape FROM ("
      "SELECT '' AS part, '' AS note, toUInt64(0) AS hash "
      "UNION ALL SELECT name, comment, toUInt64(0) FROM system.tables WHERE {} "
      "UNION ALL SELECT table, '', cityHash64(name, type) FROM system.columns WHERE {} AND "
      "(default_kind = '' OR startsWith(comment, {}))) GROUP BY part",
      kServerName, wanted("name"), wanted("table"), literal(kOurColumn));
}

// The servers on which the name is that of table `id`. Throws kTransient if it is another's on one.
std::set<std::string> servers_with(const Census& census, const TableName& name,
                                   const std::string& id) {
  std::set<std::string> servers;
  for (const Census::Sighting& seen : census.sightings) {
    if (seen.marker.id != id) {
      fail(Fault::kTransient,
           "{}: the replica {} has another table under this name, so rows wait until it has caught "
           "up; if it never does, run `walferry resync` for the table",
           name.text(), seen.server);
    }
    servers.insert(seen.server);
  }
  return servers;
}

}  // namespace

Census take_census(Cluster& cluster, const TableName& name, const std::string& prefix) {
  Census census;
  const std::string query =
      fmt::format("{} UNION ALL SELECT '', '', '', '' FROM system.clusters WHERE cluster = {}",
                  cluster.on_each_server(name.space, census_query(name, prefix)),
                  literal(cluster.placement(name.space).cluster));
  for (const Row& row : cluster.entry().select(query, cluster.sparing(name.space))) {
    if (row.at(0).empty()) {
      ++census.listed;
    } else if (row.at(1).empty()) {
      census.reached.insert(row.at(0));
    } else {
      census.sightings.push_back({row.at(0), row.at(1), parse_marker(row.at(2)), row.at(3)});
    }
  }
  return census;
}

std::optional<Error> find_lag(Cluster& cluster, const TableName& table, const std::string& id) {
  // With cluster_urls each server is looked at, and they differ until each has had its statement.
  if (cluster.nodes().size() > 1 || !cluster.placement(table.space).can_lag()) return std::nullopt;
  Census census =
      take_census(cluster, cluster.storage(table), id.empty() ? "" : staging_prefix(table));
  std::erase_if(census.sightings, [&](const Census::Sighting& seen) {
    return !seen.marker.stamp.empty() || (!id.empty() && seen.marker.id != id);
  });
  if (census.sightings.empty()) return std::nullopt;
  const Census::Sighting& first = census.sightings.front();
  for (const std::string& server : census.reached) {
    const auto seen = std::ranges::find(census.sightings, server, &Census::Sighting::server);
    if (seen == census.sightings.end()) {
      return Error(Fault::kTransient,
                   fmt::format("{}: the replica {} lacks the table, which {} has; if it is new and "
                               "not just behind, run `walferry resync` for the table",
                               table.text(), server, first.server));
    }
    // Behind ON CLUSTER a server can fail a swap for good, which the swap itself deals with.
    const bool named_alike = cluster.sharded() || seen->table == first.table;
    if (!named_alike || seen->marker.id != first.marker.id || seen->columns != first.columns) {
      return Error(Fault::kTransient,
                   fmt::format("{}: one of the replicas {} and {} has yet to catch up with a "
                               "change to the table",
                               table.text(), first.server, server));
    }
  }
  return std::nullopt;
}

void await_replicas(Cluster& cluster, const TableName& table, const std::string& id) {
  using namespace std::chrono_literals;
  for (Backoff backoff(1s, 20ms); const std::optional<Error> lag = find_lag(cluster, table, id);) {
    if (!backoff.pause(cluster.entry().patience())) throw Error(*lag);
  }
}

void InsertGuard::run(const TableName& name, const std::string& id,
                      const std::function<void()>& insert) {
  const auto is_everywhere = [&](const auto& tables) { return tables.contains({name, id}); };
  if (!cluster_->placement(name.space).can_lag() || everywhere_.with(is_everywhere)) {
    return insert();
  }
  const Census census = take_census(*cluster_, name);
  const std::set<std::string> before = servers_with(census, name, id);
  if (!before.empty() && before.size() >= census.listed) {
    everywhere_.with([&](auto& tables) { tables.emplace(name, id); });
    return insert();
  }
  insert();
  // One that has come back meanwhile may have taken the insert first, and caught up since.
  if (!std::ranges::includes(before, servers_with(take_census(*cluster_, name), name, id))) {
    run(name, id, insert);
  }
}

}  // namespace walferry::clickhouse
