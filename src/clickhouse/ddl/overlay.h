#pragma once

#include <string>

#include "clickhouse/ddl/derived_object.h"
#include "clickhouse/encoding/target.h"

// The Memory table that shows readers the changes that their table does not have yet. For each key
// the view takes the higher version of the two tables, so writes to either still commute.
namespace walferry::clickhouse {

[[nodiscard]] TableName overlay_name(const TableName& table);

// Throws kConfig where a reader could land on a server that lacks the overlay's rows.
void require_one_server(Server& server, const TableName& table);

[[nodiscard]] DerivedObject make_overlay(const Exposure& exposure);
// The view's query, less its settings. `live` is the condition for a row of the table to be shown.
[[nodiscard]] std::string overlaid_query(const Exposure& exposure, const std::string& live);
// Gives an overlay that is there the columns of `wanted`, and keeps its rows.
void adjust_overlay(const Node& node, const DerivedObject& wanted);

// Moves the overlay's rows into the table. It must be empty before DDL, because a Memory table
// gives no old row the default of an added column.
void drain_overlay(const Node& node, const TableSpec& spec);
void delete_from_overlay(Server& server, const TableName& table, const std::string& condition);

}  // namespace walferry::clickhouse
