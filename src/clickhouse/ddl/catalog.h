#pragma once

#include <algorithm>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "clickhouse/client/server.h"
#include "clickhouse/ddl/design.h"
#include "clickhouse/ddl/records.h"

// Reads what a server has. Changes nothing.
namespace walferry::clickhouse {

// A table or view.
struct Object {
  TableName name;
  Marker marker;
  std::string dependents;  // The materialized views that it feeds, for messages.
  StoredColumns columns;   // If they were asked for.
  std::string engine;
};

struct Objects {
  std::vector<Object> all;
  bool database_seen = false;  // Only where the columns were asked for.

  [[nodiscard]] const Object* find(const TableName& name) const {
    const auto found = std::ranges::find(all, name, &Object::name);
    return found == all.end() ? nullptr : &*found;
  }
};

// The objects of one database that have one of `names`, or whose names start with `prefix`.
struct Search {
  std::vector<TableName> names;
  std::string prefix;
};

struct Reach {
  bool columns = false;
  // In its place, an expression can read system.tables on other servers.
  std::string tables = "system.tables";
  // A server that is down then adds nothing.
  bool skip_unavailable = false;
};

// The result of each search, from one statement. Their prefixes must be equally long.
[[nodiscard]] std::vector<Objects> look_up_each(Server& server, std::span<const Search> searches,
                                                const Reach& reach);
[[nodiscard]] Objects look_up(Server& server, const std::vector<TableName>& names,
                              std::string_view prefix = {});

// The values of `expressions` for the table's row in system.tables.
[[nodiscard]] Row read_properties(Server& server, const TableName& table,
                                  std::string_view expressions);
[[nodiscard]] StoredColumns read_columns(Server& server, const TableName& table);
// Whether the table feeds a materialized view whose query has that name in it, or cannot be seen.
[[nodiscard]] bool feeds_view_that_names(Server& server, const TableName& table,
                                         const std::string& name);
[[nodiscard]] bool has_database(Server& server, const std::string& database);
[[nodiscard]] bool has_table(Server& server, const TableName& table);
[[nodiscard]] bool has_rows(Server& server, const TableName& table);

}  // namespace walferry::clickhouse
