#include "clickhouse/ddl/own_tables.h"

#include <algorithm>

#include "base/each_of.h"
#include "clickhouse/ddl/additions.h"
#include "clickhouse/ddl/census.h"
#include "clickhouse/ddl/own_steps.h"
#include "clickhouse/ddl/storage.h"

namespace walferry::clickhouse::own_tables {
namespace {

TargetPtr expose_on(Cluster& cluster, const Node& node, const TableSpec& spec,
                    const std::string& id, Version floor) {
  const auto is_staged = [prefix = staging_name(spec.name, id).table](const Object& object) {
    return object.name.table.starts_with(prefix);
  };
  Objects objects = survey(cluster, node, spec.name);
  const Object* fresh = find_table(objects, id);
  if (fresh == nullptr) {
    throw Error(Fault::kRejected, fmt::format("{}: the table is gone from ClickHouse at {}",
                                              spec.name.text(), node.server->address()))
        .as_final();
  }
  const auto derived_objects = [&, marker = fresh->marker](const StoredColumns& columns) {
    return derived_from(cluster, spec, marker, columns, floor_expression(floor));
  };
  // The old table stays until every server has swapped, so a later try knows to look at them all.
  const bool swaps = std::ranges::any_of(objects.all, is_staged);
  // No replica may lose its old rows before it has the new. A swap that has begun has seen to that.
  if (&node == &cluster.nodes().front() && (!swaps || fresh->name == staging_name(spec.name, id))) {
    cluster.catch_up(fresh->name);
  }
  if (swaps) {
    const Object* visible = visible_table(cluster, spec, objects);
    if (visible != nullptr && visible != fresh) carry_additions(node, *visible, *fresh, true);
    swap_in(cluster, node, spec, id, objects, derived_objects);
    objects = survey_after_swap(cluster, node, spec.name, id);
  }
  const Object table = *find_table(objects, id);
  if (!table.dependents.empty()) {
    const auto old = std::ranges::find_if(objects.all, [&](const Object& object) {
      return is_staged(object) && object.marker.role == Role::kTable;
    });
    const DerivedObject view = derived_objects(table.columns).back();
    // The old table goes, or the view gets its floor, only after this. So a later try repeats it.
    if (old != objects.all.end() || !view.is(objects.find(view.name))) {
      feed_materialized_views(cluster, node, spec, table, old != objects.all.end() ? *old : table,
                              floor);
    }
  }
  objects = install_derived(cluster, node, spec, table, floor_expression(floor), objects);
  for (const Object& object : objects.all) {
    if (is_staged(object)) drop(node, object.name);
  }
  if (swaps) static_cast<void>(survey_after_swap(cluster, node, spec.name, id));
  return make_target(cluster, spec, table.marker, table.name, table.columns);
}

}  // namespace

std::vector<Opened> open(Cluster& cluster, std::span<const TableRef> tables) {
  const auto names = each_of(tables, [](const TableRef& table) { return table.spec.name; });
  const auto surveys = survey_nodes(cluster, names);
  const std::vector<Objects> behind = look_behind_each(cluster, names, true);
  // What concerns the whole cluster must not pass for one table's trouble below.
  static_cast<void>(cluster.shards());
  std::vector<Opened> opened(tables.size());
  for (std::size_t at = 0; at < tables.size(); ++at) {
    try {
      opened[at] = open_table(cluster, tables[at], surveys[at], behind[at]);
    } catch (const Error& error) {
      opened[at].error = error;
    }
  }
  return opened;
}

TargetPtr expose(Cluster& cluster, const TableTarget& target, Version floor) {
  await_replicas(cluster, target.spec().name, target.id());
  TargetPtr exposed;
  for (const Node& node : cluster.nodes()) {
    exposed = expose_on(cluster, node, target.spec(), target.id(), floor);
  }
  return exposed;
}

void remove(Cluster& cluster, const TableSpec& spec) {
  for (const Node& node : cluster.nodes())
    drop_owned(node, survey(cluster, node, spec.name), spec.owner);
}

}  // namespace walferry::clickhouse::own_tables
