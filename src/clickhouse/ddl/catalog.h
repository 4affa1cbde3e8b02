#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "clickhouse/ddl/design.h"
#include "clickhouse/ddl/records.h"
#include "clickhouse/client/server.h"

// Reads what a server has. Changes nothing.
namespace walferry::clickhouse {

// A table or view.
struct Object {
  TableName name;
  Marker marker;
  std::string engine;  // With its arguments and clauses.
  std::string sorting_key;
  std::string partition_key;
  std::string dependents;  // The materialized views that it feeds, for messages.
};

struct Objects {
  std::vector<Object> all;

  [[nodiscard]] const Object* find(const TableName& name) const;
};

// The objects of one database that have one of `names`, or whose names start with `prefix`.
[[nodiscard]] Objects look_up(Server& server, const std::vector<TableName>& names,
                              std::string_view prefix = {});

// The same from `tables`, an expression that reads system.tables on other servers. With
// `skip_unavailable`, one that is down adds nothing.
[[nodiscard]] Objects look_up_in(Server& server, std::string_view tables, const TableName& name,
                                 std::string_view prefix, bool skip_unavailable);

[[nodiscard]] StoredColumns read_columns(Server& server, const TableName& table);
[[nodiscard]] bool has_database(Server& server, const std::string& database);
[[nodiscard]] bool has_table(Server& server, const TableName& table);
[[nodiscard]] bool has_rows(Server& server, const TableName& table);

}  // namespace walferry::clickhouse
