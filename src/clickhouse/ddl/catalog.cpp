#include "clickhouse/ddl/catalog.h"

#include <fmt/core.h>

#include <algorithm>

#include "clickhouse/client/errors.h"
#include "clickhouse/client/sql.h"

namespace walferry::clickhouse {
namespace {

Objects read_objects(Server& server, const std::string& from_where) {
  Objects objects;
  for (const Row& row : server.select(
           "SELECT database, name, comment, engine_full, sorting_key, partition_key, "
           "arrayStringConcat(arrayMap((d, t) -> concat(d, '.', t), dependencies_database, "
           "dependencies_table), ', ') FROM " +
           from_where)) {
    objects.all.push_back({.name = {row.at(0), row.at(1)},
                           .marker = parse_marker(row.at(2)),
                           .engine = row.at(3),
                           .sorting_key = row.at(4),
                           .partition_key = row.at(5),
                           .dependents = row.at(6)});
  }
  return objects;
}

// As in the system tables, what the user may not see is not there.
bool exists(Server& server, const std::string& what) {
  try {
    return server.affirms("EXISTS " + what);
  } catch (const ServerError& error) {
    if (error.code() != kAccessDenied) throw;
    return false;
  }
}

}  // namespace

const Object* Objects::find(const TableName& name) const {
  const auto found = std::ranges::find(all, name, &Object::name);
  return found == all.end() ? nullptr : &*found;
}

Objects look_up(Server& server, const std::vector<TableName>& names, std::string_view prefix) {
  std::vector<std::string> tests;
  tests.reserve(names.size() + 1);
  for (const TableName& name : names) tests.push_back("name = " + literal(name.table));
  if (!prefix.empty()) tests.push_back("startsWith(name, " + literal(prefix) + ")");
  return read_objects(server, fmt::format("system.tables WHERE database = {} AND ({})",
                                          literal(names.front().space), join(tests, " OR ")));
}

Objects look_up_in(Server& server, std::string_view tables, const TableName& name,
                   std::string_view prefix, bool skip_unavailable) {
  return read_objects(server,
                      fmt::format("{} WHERE database = {} AND (name = {} OR startsWith(name, {})) "
                                  "SETTINGS skip_unavailable_shards = {:d}",
                                  tables, literal(name.space), literal(name.table), literal(prefix),
                                  skip_unavailable));
}

StoredColumns read_columns(Server& server, const TableName& table) {
  StoredColumns columns;
  for (const Row& row : server.select("DESCRIBE TABLE " + identifier(table),
                                      {{"describe_compact_output", "0"},
                                       {"describe_include_subcolumns", "0"},
                                       {"describe_include_virtual_columns", "0"},
                                       {"print_pretty_type_names", "0"}})) {
    const std::string fill = row.at(2).empty() ? "" : row.at(2) + " " + row.at(3);
    columns.push_back({row.at(0), row.at(1), fill, row.at(4)});
  }
  return columns;
}

bool has_database(Server& server, const std::string& database) {
  return exists(server, "DATABASE " + identifier(database));
}

bool has_table(Server& server, const TableName& table) {
  return exists(server, "TABLE " + identifier(table));
}

bool has_rows(Server& server, const TableName& table) {
  return server.finds("SELECT '' FROM " + identifier(table) + " LIMIT 1");
}

}  // namespace walferry::clickhouse
