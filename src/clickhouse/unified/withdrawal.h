#pragma once

#include <algorithm>
#include <optional>
#include <string>
#include <vector>

#include "base/each_of.h"
#include "clickhouse/ddl/census.h"
#include "clickhouse/ddl/derived_object.h"
#include "clickhouse/ddl/design.h"
#include "clickhouse/ddl/storage.h"
#include "clickhouse/table_gc.h"
#include "model/typing.h"

namespace walferry::clickhouse {

// Whether the table's key and order, which can never change, serve for the spec. A column outside
// them can get another type, but only once `create` has told the other members of that.
[[nodiscard]] inline bool key_serves(const Cluster& cluster, const TableSpec& spec,
                                     const Marker& marker, const StoredColumns& actual) {
  const Design design = design_table(spec, features_for(cluster, marker), actual);
  return design.layout == marker.layout && std::ranges::all_of(design.order, [&](auto& name) {
           const StoredColumn* stored = find_column(actual, name);
           return stored != nullptr &&
                  serves(stored->type, find_column(design.columns, name)->type);
         });
}

// As FanIn::withdraw. The server may go on with it after the call, but only in the rows that are
// there now.
inline void withdraw_values(Cluster& cluster, const TableSpec& spec,
                            const std::vector<Column>& columns) {
  const TableName table = cluster.storage(spec.name);
  Server& server = *cluster.nodes().front().server;
  await_replicas(cluster, spec.name, {});
  const Objects objects = look_up(server, {table});
  if (objects.all.empty() || objects.all.front().marker.role != Role::kUnified) return;
  const StoredColumns actual = read_columns(server, table);
  if (!key_serves(cluster, spec, objects.all.front().marker, actual)) return;
  if (!cluster.sharded()) delete_from_overlay(cluster.entry(), table, own_rows(spec));
  const std::optional<std::string> rows = rows_so_far(cluster, table, own_rows(spec));
  if (!rows) return;
  if (std::ranges::any_of(columns, &Column::locates)) {
    delete_rows(cluster, table, *rows);
    return;
  }
  const auto names = each_of(columns, [](const Column& column) { return literal(column.name); });
  std::vector<std::string> assignments;
  for (const StoredColumn& stored : actual) {
    if (stored.is_exact()) {
      assignments.push_back(fmt::format(
          "{0} = mapFilter((_walferry_k, _walferry_v) -> NOT has([{1}], _walferry_k), {0})",
          kExactColumn, join(names)));
    } else if (std::ranges::count(columns, stored.name, &Column::name) != 0) {
      assignments.push_back(fmt::format("{} = defaultValueOfTypeName({})", identifier(stored.name),
                                        literal(stored.type)));
    }
  }
  if (!assignments.empty()) update_rows(cluster, table, join(assignments), *rows);
}

}  // namespace walferry::clickhouse
