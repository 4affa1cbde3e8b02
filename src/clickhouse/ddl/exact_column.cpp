#include "clickhouse/ddl/exact_column.h"

#include "base/each_of.h"
#include "base/log.h"
#include "clickhouse/client/errors.h"
#include "clickhouse/table_gc.h"
#include "model/column_diff.h"

namespace walferry::clickhouse {

std::string exact_text(const std::string& column) {
  return fmt::format("if(mapContains({0}, {1}), {0}[{1}], NULL)", kExactColumn, literal(column));
}

bool adds_exact_nulls(const TableSpec& spec, std::size_t position) {
  return !spec.columns[position].backfill && keeps_exact(spec, position) &&
         choose_type(spec, position, {}).array;
}

std::string with_exact_nulls(std::string map, const std::vector<std::string>& columns) {
  if (columns.empty()) return map;
  const auto entries = each_of(
      columns, [](const std::string& name) { return literal(name) + ", " + literal(kExactNull); });
  return fmt::format("mapUpdate({}, map({}))", map, join(entries));
}

bool follow_columns_in_exact(Cluster& cluster, const TableName& table, const TableSpec& from,
                             const TableSpec& to) {
  std::string map(kExactColumn);
  std::vector<std::string> conditions;
  std::vector<std::string> nulls;
  for (const auto& [old, column] : diff_columns(from, to)) {
    if (old == nullptr) {
      if (!adds_exact_nulls(to, column - to.columns.data())) continue;
      nulls.push_back(column->name);
      // A try that has timed out may land once rows have values there.
      conditions.push_back(fmt::format("{} = 0 AND empty({}) AND NOT mapContains({}, {})",
                                       kIsDeleted, identifier(column->name), kExactColumn,
                                       literal(column->name)));
      continue;
    }
    const bool keeps_name = column != nullptr && column->name == old->name;
    if (keeps_name || !keeps_exact(from, old - from.columns.data())) continue;
    const std::string name = literal(old->name);
    conditions.push_back(fmt::format("mapContains({}, {})", kExactColumn, name));
    map = column == nullptr
              ? fmt::format("mapFilter((_walferry_k, _walferry_v) -> _walferry_k != {}, {})", name,
                            map)
              : fmt::format(
                    "mapApply((_walferry_k, _walferry_v) -> (if(_walferry_k = {}, {}, "
                    "_walferry_k), _walferry_v), {})",
                    name, literal(column->name), map);
  }
  if (conditions.empty()) return true;
  try {
    update_rows(cluster, table, fmt::format("{} = {}", kExactColumn, with_exact_nulls(map, nulls)),
                join(conditions, " OR "));
  } catch (const ServerError& error) {
    if (error.code() != kAccessDenied) throw;
    log::warn("{}: grant the ClickHouse user ALTER UPDATE, and such a change needs no reload",
              table.text());
    return false;
  }
  return true;
}

}  // namespace walferry::clickhouse
