#pragma once

#include <functional>
#include <string>
#include <vector>

#include "clickhouse/ddl/derived_object.h"

// Puts a fresh table in the place of an old one, so that no statement can do harm by coming late.
//
// The fresh table takes rows under its staging name, which is never exchanged. Each try at the swap
// first renames it to a name of that try's own, which takes no rows and is exchanged once at most.
// So the exchange of an earlier try has either happened by then, or finds nothing to exchange.
namespace walferry::clickhouse {

// With the id in the name, a statement that arrives late cannot touch a later table.
[[nodiscard]] inline std::string staging_prefix(const TableName& table) {
  return "_walferry_" + fingerprint(table.table) + "_";
}

[[nodiscard]] inline TableName staging_name(const TableName& table, const std::string& id) {
  return {table.space, staging_prefix(table) + id};
}

inline void drop_staged(const Node& node, const Objects& objects, const TableName& table) {
  for (const Object& object : objects.all) {
    if (object.name.table.starts_with(staging_prefix(table))) drop(node, object.name);
  }
}

// For each table: it, its derived objects, and all that is staged for it, with their columns.
[[nodiscard]] std::vector<Objects> survey_each(const Cluster& cluster, const Node& node,
                                               std::span<const TableName> tables);
[[nodiscard]] inline Objects survey(const Cluster& cluster, const Node& node,
                                    const TableName& table) {
  return survey_each(cluster, node, {&table, 1}).front();
}
// The same without the columns, on every server that ON CLUSTER reaches. Empty unless that is used.
// A replica that is down is always passed over; see InsertGuard.
[[nodiscard]] std::vector<Objects> look_behind_each(Cluster& cluster,
                                                    std::span<const TableName> tables,
                                                    bool skip_unavailable);
[[nodiscard]] inline Objects look_behind(Cluster& cluster, const TableName& table) {
  return look_behind_each(cluster, {&table, 1}, false).front();
}

// Whether this is the table, and not a derived object, with that id.
[[nodiscard]] bool holds(const Object* table, const std::string& id);
[[nodiscard]] const Object* find_table(const Objects& objects, const std::string& id);
// Whether all of `objects` that have the name of `table` are that table.
[[nodiscard]] bool agree(const Objects& objects, const Object& table);

// Gives table `id` the spec's name on every server behind `node`, unless it has that already, and
// with it the derived objects for its columns. What they replace ends up under staging names.
// `objects` is a survey.
using MakeDerived = std::function<std::vector<DerivedObject>(const StoredColumns&)>;
void swap_in(Cluster& cluster, const Node& node, const TableSpec& spec, const std::string& id,
             Objects objects, const MakeDerived& make_derived);
// A survey. Throws unless table `id` has the name `table` on every server behind `node`.
[[nodiscard]] Objects survey_after_swap(Cluster& cluster, const Node& node, const TableName& table,
                                        const std::string& id);

}  // namespace walferry::clickhouse
