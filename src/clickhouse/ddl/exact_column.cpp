#include "clickhouse/ddl/exact_column.h"

#include "base/log.h"
#include "clickhouse/client/errors.h"
#include "clickhouse/table_gc.h"
#include "model/column_diff.h"

namespace walferry::clickhouse {
namespace {

// Of a bare column 24.8 would read just the keys, and that fails in parts that are older than it.
std::string has_exact_text(const std::string& column) {
  return fmt::format("mapContains(materialize({}), {})", kExactColumn, literal(column));
}

}  // namespace

std::string exact_text(const std::string& column) {
  return fmt::format("if({}, {}[{}], NULL)", has_exact_text(column), kExactColumn, literal(column));
}

std::string with_exact_texts(std::string map, const std::vector<Backfill>& backfills) {
  std::vector<std::string> entries;
  for (const Backfill& one : backfills) {
    if (one.exact) entries.push_back(literal(one.column) + ", " + literal(*one.exact));
  }
  if (entries.empty()) return map;
  return fmt::format("mapUpdate({}, map({}))", map, join(entries));
}

bool follow_columns_in_exact(Cluster& cluster, const TableName& table, const TableSpec& from,
                             const TableSpec& to, const std::vector<Backfill>& backfills) {
  std::string map(kExactColumn);
  std::vector<std::string> conditions;
  for (const auto& [column, value, exact] : backfills) {
    if (!exact) continue;
    // A try that has timed out may land once rows have values there.
    const std::string name = identifier(column);
    conditions.push_back(fmt::format("{} = 0 AND {} AND NOT {}", kIsDeleted,
                                     value.empty() ? "empty(" + name + ")" : name + " = " + value,
                                     has_exact_text(column)));
  }
  for (const auto& [old, column] : diff_columns(from, to)) {
    if (old == nullptr) continue;
    const bool keeps_name = column != nullptr && column->name == old->name;
    if (keeps_name || !keeps_exact(from, old - from.columns.data())) continue;
    const std::string name = literal(old->name);
    conditions.push_back(has_exact_text(old->name));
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
    update_rows(cluster, table,
                fmt::format("{} = {}", kExactColumn, with_exact_texts(map, backfills)),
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
