#include "clickhouse/ddl/own_steps.h"

#include <set>

#include "clickhouse/client/sql.h"
#include "clickhouse/ddl/census.h"
#include "clickhouse/ddl/storage.h"

namespace walferry::clickhouse::own_tables {

// The comparison converts it. A call to do that would be evaluated for every query.
std::string floor_expression(Version floor) {
  return floor == Version{} ? "" : literal(version_number(floor));
}

std::vector<DerivedObject> derived_from(const Cluster& cluster, const TableSpec& spec,
                                        const Marker& marker, const StoredColumns& columns,
                                        const std::string& floor) {
  return make_derived(cluster, {spec.name, marker.id, columns, column_names(spec), floor,
                                key_names(spec), spec.fresh, marker.layout});
}

Objects install_derived(const Cluster& cluster, const Node& node, const TableSpec& spec,
                        const Object& table, const std::string& floor, Objects objects) {
  constexpr int kRounds = 5;
  const auto derived_objects = derived_from(cluster, spec, table.marker, table.columns, floor);
  for (int round = 1; install(node, derived_objects, objects, Spares(spec.name)); ++round) {
    if (round == kRounds) fail(Fault::kTransient, "{}: its view keeps changing", spec.name.text());
    objects = survey(cluster, node, spec.name);
  }
  return objects;
}

const Object* visible_table(const Cluster& cluster, const TableSpec& spec, const Objects& objects) {
  const Object* table = objects.find(cluster.storage(spec.name));
  return table != nullptr && table->marker.role == Role::kTable ? table : nullptr;
}

bool is_settled(const Cluster& cluster, const TableSpec& spec, const Object& table) {
  return table.name == cluster.storage(spec.name) ||
         table.name == staging_name(spec.name, table.marker.id);
}

std::optional<ColumnChanges> changes_to(const Cluster& cluster, const Object& table,
                                        const TableSpec& from, const TableSpec& to) {
  // Before markers had `years`, a reload in place left the columns' comments as they were.
  return plan_column_changes(from, to, table.columns, features_for(cluster, table.marker),
                             !table.marker.years.empty());
}

Opened open_table(Cluster& cluster, const TableRef& ref, const std::vector<Objects>& surveys,
                  const Objects& behind) {
  const Object* table = nullptr;
  std::set<TableName> names;
  bool intact = true;
  for (const Objects& objects : surveys) {
    // Under a name that no survey takes in, it is the user's now, as a backup may be.
    table = find_table(objects, ref.id);
    if (table == nullptr || table->marker.shards != cluster.shards()) return {};
    names.insert(table->name);
    const auto changes = changes_to(cluster, *table, ref.spec, ref.spec);
    intact = intact && changes && changes->empty() && !is_stranded(cluster, *table);
    if (!intact || table->name != cluster.storage(ref.spec.name)) continue;
    const std::string floor = floor_expression(ref.floor);
    intact =
        installed(derived_from(cluster, ref.spec, table->marker, table->columns, floor), objects);
  }
  for (const Object& other : behind.all) {
    if (holds(&other, ref.id)) names.insert(other.name);
  }
  // No server has it under another name, and yet one has another table under this name.
  if (table == nullptr || (names.size() == 1 && !agree(behind, *table))) return {};
  // An insert has one name for all shards, and must not use one that may pass to the old table.
  const bool steady = names.size() == 1 && is_settled(cluster, ref.spec, *table);
  return {.target = make_target(cluster, ref.spec, table->marker, table->name, table->columns),
          .half_exposed = !steady,
          .intact = intact && steady};
}

std::vector<std::vector<Objects>> survey_nodes(const Cluster& cluster,
                                               std::span<const TableName> names) {
  std::vector<std::vector<Objects>> surveys(names.size());
  for (const Node& node : cluster.nodes()) {
    std::vector<Objects> found = survey_each(cluster, node, names);
    for (std::size_t at = 0; at < names.size(); ++at) surveys[at].push_back(std::move(found[at]));
  }
  return surveys;
}

}  // namespace walferry::clickhouse::own_tables
