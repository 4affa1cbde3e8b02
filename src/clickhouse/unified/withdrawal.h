#pragma once

#include <algorithm>
#include <optional>
#include <string>
#include <vector>

#include "base/each_of.h"
#include "clickhouse/ddl/derived_object.h"
#include "clickhouse/ddl/design.h"
#include "clickhouse/table_gc.h"
#include "model/typing.h"

namespace walferry::clickhouse {

// As FanIn::withdraw. The server may go on with it after the call, but only in the rows that are
// there now.
inline void withdraw_values(Cluster& cluster, const TableSpec& spec,
                            const std::vector<Column>& columns) {
  const TableName table = cluster.storage(spec.name);
  Server& server = *cluster.nodes().front().server;
  if (look_up(server, {table}).all.empty()) return;
  if (!cluster.sharded()) delete_from_overlay(cluster.entry(), table, own_rows(spec));
  const std::optional<std::string> rows = rows_so_far(cluster, table, own_rows(spec));
  if (!rows) return;
  if (std::ranges::any_of(columns, &Column::locates)) {
    delete_rows(cluster, table, *rows);
    return;
  }
  const auto names = each_of(columns, [](const Column& column) { return literal(column.name); });
  std::vector<std::string> assignments;
  for (const StoredColumn& stored : read_columns(server, table)) {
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
