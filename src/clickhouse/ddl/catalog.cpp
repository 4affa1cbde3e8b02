#include "clickhouse/ddl/catalog.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <set>

#include "clickhouse/client/errors.h"
#include "clickhouse/client/sql.h"
#include "model/expression.h"

namespace walferry::clickhouse {
namespace {

// Each row has a database, a table, a column, a comment, a type and a fill. A database's own row
// has no table. A table's has no column, and has its dependents and its engine in the place of
// the type and the fill.
std::string catalog_query(std::span<const Search> searches, const Reach& reach) {
  std::set<std::string> databases;
  std::vector<std::string> names;
  std::vector<std::string> prefixes;
  for (const Search& search : searches) {
    databases.insert(literal(search.names.front().space));
    for (const TableName& name : search.names) names.push_back(literal(name.table));
    if (!search.prefix.empty()) prefixes.push_back(literal(search.prefix));
  }
  const std::string spaces = join({databases.begin(), databases.end()});
  const auto wanted = [&](std::string_view table) {
    return fmt::format("database IN ({}) AND ({} IN ({}){})", spaces, table, join(names),
                       prefixes.empty()
                           ? ""
                           : fmt::format(" OR substring({}, 1, {}) IN ({})", table,
                                         searches.front().prefix.size(), join(prefixes)));
  };
  std::string rows = fmt::format(
      "SELECT database, name, '' AS part, comment, arrayStringConcat(arrayMap((d, t) -> "
      "concat(d, '.', t), dependencies_database, dependencies_table), ', ') AS detail, "
      "engine AS fill, 0 AS place FROM {} WHERE {}",
      reach.tables, wanted("name"));
  if (reach.columns) {
    rows += fmt::format(
        " UNION ALL SELECT database, table, name, comment, type, if(default_kind = '', '', "
        "concat(default_kind, ' ', default_expression)), position FROM system.columns WHERE {} "
        "UNION ALL SELECT name, '', '', '', '', '', 0 FROM system.databases WHERE name IN ({})",
        wanted("table"), spaces);
  }
  return fmt::format(
      "SELECT database, name, part, comment, detail, fill FROM ({}) ORDER BY place{}", rows,
      reach.skip_unavailable ? " SETTINGS skip_unavailable_shards = 1" : "");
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

std::vector<Objects> look_up_each(Server& server, std::span<const Search> searches,
                                  const Reach& reach) {
  // Several servers can each have an object of one name.
  std::multimap<TableName, Object> found;
  for (const Row& row :
       server.select(catalog_query(searches, reach), {{"max_query_size", kLongestStatement}})) {
    const TableName name{row.at(0), row.at(1)};
    if (row.at(2).empty()) {
      found.emplace(name, Object{name, parse_marker(row.at(3)), row.at(4), {}, row.at(5)});
    } else if (const auto table = found.find(name); table != found.end()) {
      table->second.columns.push_back({row.at(2), row.at(4), row.at(5), row.at(3)});
    }
  }
  std::vector<Objects> results;
  results.reserve(searches.size());
  for (const auto& [names, prefix] : searches) {
    const std::string& space = names.front().space;
    Objects& objects = results.emplace_back(Objects{.database_seen = found.contains({space, ""})});
    const auto take_while = [&](const TableName& first, const auto& belongs) {
      for (auto at = found.lower_bound(first); at != found.end() && belongs(at->first); ++at) {
        objects.all.push_back(at->second);
      }
    };
    for (const TableName& name : std::set(names.begin(), names.end())) {
      take_while(name, [&](const TableName& other) { return other == name; });
    }
    if (prefix.empty()) continue;
    take_while({space, prefix}, [&, &start = prefix](const TableName& other) {
      return other.space == space && other.table.starts_with(start);
    });
  }
  return results;
}

Objects look_up(Server& server, const std::vector<TableName>& names, std::string_view prefix) {
  const Search search{names, std::string(prefix)};
  return look_up_each(server, {&search, 1}, {}).front();
}

Row read_properties(Server& server, const TableName& table, std::string_view expressions) {
  const std::vector<Row> rows =
      server.select(fmt::format("SELECT {} FROM system.tables WHERE database = {} AND name = {}",
                                expressions, literal(table.space), literal(table.table)));
  if (rows.empty()) fail(Fault::kTransient, "{}: it has just gone from ClickHouse", table.text());
  return rows.front();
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

bool feeds_view_that_names(Server& server, const TableName& table, const std::string& name) {
  const std::vector<Row> views = server.select(fmt::format(
      "SELECT as_select FROM system.tables WHERE (database, name) IN (SELECT arrayJoin(arrayZip("
      "dependencies_database, dependencies_table)) FROM system.tables WHERE database = {} AND "
      "name = {})",
      literal(table.space), literal(table.table)));
  const auto without = std::ranges::count_if(
      views, [&](const Row& view) { return std::ranges::count(names_in(view.at(0)), name) == 0; });
  return read_properties(server, table, "toString(length(dependencies_table))").at(0) !=
         std::to_string(without);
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
