#include "clickhouse/table_gc.h"

#include <fmt/core.h>

#include <algorithm>

#include "clickhouse/client/sql.h"
#include "clickhouse/ddl/derived_object.h"
#include "clickhouse/mutations.h"
#include "model/values.h"

namespace walferry::clickhouse {
namespace {

// Each server has the limit to itself. With one for all, the first answer would have the other
// servers' connections reset.
bool any_row(Cluster& cluster, const TableName& table, const std::string& condition) {
  return cluster.entry().finds(
      fmt::format("SELECT '' FROM {} WHERE {} LIMIT 1 SETTINGS distributed_group_by_no_merge = 1",
                  cluster.all_rows(table), condition));
}

// Gives whether the statement, and every mutation before it, finished in the time allowed.
bool mutate(Cluster& cluster, const TableName& table, std::string_view verb,
            const std::string& rest) {
  begin_mutation(cluster, table, verb, rest);
  return await_mutations(cluster, table).ended;
}

// A query for the identity and version of each live row that one of the markers hides. It is a
// join, because a deletion whose IN holds another IN never ends.
std::string hidden_rows(const TableTarget& target, const std::string& source,
                        const std::string& markers) {
  return fmt::format(
      "SELECT {0}, {1} FROM {2} AS _walferry_rows GLOBAL ALL INNER JOIN "
      "(SELECT {0} AS _walferry_key, max({1}) AS _walferry_marker FROM {2} WHERE {3} "
      "GROUP BY _walferry_key) AS _walferry_markers ON {0} = _walferry_key "
      "WHERE {4} = 0 AND {1} < _walferry_marker",
      identity_of(target, order_names(target.spec())), kVersion, source, markers, kIsDeleted);
}

std::uint64_t number_in(const std::string& text) {
  return values::parse_number<std::uint64_t>(text).value_or(0);
}

Version newest_in(Cluster& cluster, const TableName& table, const TableSpec& spec) {
  const std::string query = fmt::format(
      "SELECT toString(toUInt64(bitShiftRight(max({0}), 64))), "
      "toString(toUInt64(max({0}))) FROM {1} WHERE {2}",
      kVersion, cluster.across_shards(table), own_rows(spec));
  const Settings settings = {{"empty_result_for_aggregation_by_empty_set", "0"}};
  const Row halves = cluster.entry().select(query, settings).at(0);
  return {number_in(halves.at(0)), number_in(halves.at(1))};
}

}  // namespace

std::string identity_of(const TableTarget& target, const std::vector<std::string>& names) {
  const TableSpec& spec = target.spec();
  std::string tuple = "tuple(" + identifiers(names) + ")";
  for (std::size_t at = 0; at < spec.columns.size(); ++at) {
    const StoredType& type = target.codecs()[at].type();
    if (spec.columns[at].locates && (type.nullable || type.family == Family::kFloat)) {
      return "toString(" + tuple + ")";
    }
  }
  // The table's index does not see through a tuple of one.
  return names.size() == 1 ? identifier(names.front()) : tuple;
}

bool delete_rows(Cluster& cluster, const TableName& table, const std::string& condition) {
  cluster.await_rows(table);
  return !any_row(cluster, table, condition) ||
         mutate(cluster, table, "ALTER TABLE", "DELETE WHERE " + condition);
}

void update_rows(Cluster& cluster, const TableName& table, const std::string& assignment,
                 const std::string& condition) {
  cluster.await_rows(table);
  // An update that is under way may yet bring rows to meet the condition.
  if (!is_mutating(cluster, table) && !any_row(cluster, table, condition)) return;
  mutate(cluster, table, "ALTER TABLE", fmt::format("UPDATE {} WHERE {}", assignment, condition));
}

// A newer row has a higher version unless it is from another server, and then it has a later time.
std::optional<std::string> rows_so_far(Cluster& cluster, const TableName& table,
                                       const std::string& condition) {
  cluster.await_rows(table);
  const std::vector<Row> newest = cluster.entry().select(
      fmt::format("SELECT toString(max({})), toString(toUnixTimestamp64Micro(max({}))) FROM {} "
                  "WHERE {} HAVING count() > 0",
                  kVersion, kSyncedAt, cluster.all_rows(table), condition));
  if (newest.empty()) return std::nullopt;
  return fmt::format("{} AND {} <= toUInt128({}) AND toUnixTimestamp64Micro({}) <= toInt64({})",
                     condition, kVersion, literal(newest[0].at(0)), kSyncedAt,
                     literal(newest[0].at(1)));
}

// A deletion takes effect part by part, so a marker must not go before every row that it hides has
// gone. What one call does not finish, the next one finds.
void purge(Cluster& cluster, const TableTarget& target, Version horizon, std::chrono::seconds age) {
  const TableName& table = target.table();
  if (is_mutating(cluster, table)) return;
  const std::string now =
      cluster.entry().select("SELECT toString(toUnixTimestamp64Micro(now64(6)))").at(0).at(0);
  const std::string markers = fmt::format(
      "{} AND {} = 1 AND {} < {} AND toUnixTimestamp64Micro({}) <= {}", own_rows(target.spec()),
      kIsDeleted, kVersion, literal(horizon), kSyncedAt,
      static_cast<std::int64_t>(number_in(now)) - std::chrono::microseconds(age).count());
  if (!any_row(cluster, table, markers)) return;
  cluster.await_rows(table);
  // A marker may also hide a row that an earlier process left in the overlay.
  if (target.spec().fresh || (target.spec().record_source && !cluster.sharded())) {
    delete_from_overlay(cluster.entry(), table, rows_below(target.spec(), horizon));
  }

  const std::string any_hidden =
      fmt::format("SELECT '' FROM (SELECT count() AS found FROM ({})) WHERE found > 0",
                  hidden_rows(target, cluster.all_rows(table), markers));
  if (cluster.entry().finds(any_hidden)) {
    const std::string condition =
        fmt::format("WHERE {} = 0 AND ({}, {}) IN ({})", kIsDeleted,
                    identity_of(target, order_names(target.spec())), kVersion,
                    hidden_rows(target, identifier(table), markers));
    if (!mutate(cluster, table, "DELETE FROM", condition) || cluster.entry().finds(any_hidden)) {
      return;
    }
  }
  mutate(cluster, table, "DELETE FROM", "WHERE " + markers);
}

Version newest_version(Cluster& cluster, const TableTarget& target) {
  const TableName overlay = overlay_name(target.spec().name);
  const bool overlaid = !cluster.sharded() && !look_up(cluster.entry(), {overlay}).all.empty();
  const Version shown = overlaid ? newest_in(cluster, overlay, target.spec()) : Version{};
  cluster.await_rows(target.table());
  return std::max(shown, newest_in(cluster, target.table(), target.spec()));
}

std::map<std::string, std::size_t> active_parts(Cluster& cluster) {
  const std::string query = fmt::format(
      "SELECT comment, toString(max(parts)) FROM (SELECT database, table AS name, count() AS parts "
      "FROM system.parts WHERE active GROUP BY database, table, partition_id) AS partitions JOIN "
      "(SELECT database, name, comment FROM system.tables WHERE startsWith(comment, {})) AS ours "
      "USING (database, name) GROUP BY comment",
      literal(kMarkerPrefix));
  std::map<std::string, std::size_t> parts;
  for (const Node& node : cluster.nodes()) {
    for (const Row& row : node.server->select(query)) {
      std::size_t& most = parts[parse_marker(row.at(0)).id];
      most = std::max(most, number_in(row.at(1)));
    }
  }
  return parts;
}

}  // namespace walferry::clickhouse
