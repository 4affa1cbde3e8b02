#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "clickhouse/ddl/column_changes.h"
#include "clickhouse/ddl/own_tables.h"

// The steps that creating, opening, exposing and altering a table have in common.
namespace walferry::clickhouse::own_tables {

[[nodiscard]] std::string floor_expression(Version floor);

[[nodiscard]] std::vector<DerivedObject> derived_from(const Cluster& cluster, const TableSpec& spec,
                                                      const Marker& marker,
                                                      const StoredColumns& columns,
                                                      const std::string& floor);

// `objects` is a survey that shows `table`. Returns the one that showed nothing left to do.
Objects install_derived(const Cluster& cluster, const Node& node, const TableSpec& spec,
                        const Object& table, const std::string& floor, Objects objects);

// The table that readers see, if it is one of walferry's.
[[nodiscard]] const Object* visible_table(const Cluster& cluster, const TableSpec& spec,
                                          const Objects& objects);

// Under any other name a table is in the middle of a swap, and may not be given rows.
[[nodiscard]] bool is_settled(const Cluster& cluster, const TableSpec& spec, const Object& table);

// Nothing, if the table cannot be changed in place.
[[nodiscard]] std::optional<ColumnChanges> changes_to(const Cluster& cluster, const Object& table,
                                                      const TableSpec& from, const TableSpec& to);

// The target is null unless every node has the table, laid out for the cluster's present shards.
// `surveys` has one for each node.
[[nodiscard]] Opened open_table(Cluster& cluster, const TableRef& ref,
                                const std::vector<Objects>& surveys, const Objects& behind);

// For each table, its survey on each node.
[[nodiscard]] std::vector<std::vector<Objects>> survey_nodes(const Cluster& cluster,
                                                             std::span<const TableName> names);

}  // namespace walferry::clickhouse::own_tables
