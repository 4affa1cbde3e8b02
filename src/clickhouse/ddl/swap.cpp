#include "clickhouse/ddl/swap.h"

#include <algorithm>

#include "base/each_of.h"
#include "base/log.h"
#include "clickhouse/client/errors.h"
#include "clickhouse/client/sql.h"
#include "clickhouse/ddl/storage.h"

namespace walferry::clickhouse {
namespace {

// Exchanges the derived objects along with the table, so that readers go straight from the old pair
// to the new. `objects` is from before.
void exchange(const Node& node, const TableName& fresh, const Object& old,
              const std::vector<DerivedObject>& derived_objects, const Objects& objects) {
  const auto pair = [](const TableName& a, const TableName& b) {
    return identifier(a) + " AND " + identifier(b);
  };
  std::vector<std::string> pairs = {pair(fresh, old.name)};
  for (const DerivedObject& derived : derived_objects) {
    if (objects.find(derived.name) == nullptr) {
      // The view needs it from the moment of the exchange.
      if (derived.role == Role::kOverlay) run(node, {derived.statement(derived.name, node)});
      continue;
    }
    const TableName spare{fresh.space, fmt::format("{}_{}", fresh.table, pairs.size())};
    run(node, {derived.statement(spare, node)});
    pairs.push_back(pair(spare, derived.name));
  }
  try {
    run(node, {"EXCHANGE TABLES " + join(pairs) + node.on_cluster});
  } catch (const ServerError& error) {
    // A Replicated database exchanges one pair at a time.
    if (error.code() != kNotImplemented) throw;
    run(node, {"EXCHANGE TABLES " + pairs.front() + node.on_cluster});
  }
  log::info("{} was replaced by a fresh table", old.name.text());
}

// Behind ON CLUSTER, a server can be late with a statement or fail it, while the others go on.
void require_everywhere(Cluster& cluster, const TableName& name, const Object& table) {
  if (agree(look_behind(cluster, name), table)) return;
  fail(Fault::kRejected,
       "{}: not every server of the cluster has swapped the fresh table in; see "
       "system.distributed_ddl_queue",
       cluster.storage(name).text());
}

std::vector<Search> searches_for(const Cluster& cluster, std::span<const TableName> tables) {
  return each_of(tables, [&](const TableName& table) {
    return Search{names_taken(cluster, table), staging_prefix(table)};
  });
}

}  // namespace

std::vector<Objects> survey_each(const Cluster& cluster, const Node& node,
                                 std::span<const TableName> tables) {
  return look_up_each(*node.server, searches_for(cluster, tables), {.columns = true});
}

std::vector<Objects> look_behind_each(Cluster& cluster, std::span<const TableName> tables,
                                      bool skip_unavailable) {
  if (cluster.nodes().front().on_cluster.empty()) return std::vector<Objects>(tables.size());
  if (tables.empty()) return {};
  const std::string& database = tables.front().space;
  return look_up_each(
      cluster.entry(), searches_for(cluster, tables),
      {.tables = cluster.across_servers(database, {"system", "tables"}),
       .skip_unavailable = skip_unavailable || cluster.placement(database).replicated()});
}

bool holds(const Object* table, const std::string& id) {
  return table != nullptr && table->marker.id == id &&
         (table->marker.role == Role::kTable || table->marker.role == Role::kUnified);
}

const Object* find_table(const Objects& objects, const std::string& id) {
  const auto found =
      std::ranges::find_if(objects.all, [&](const Object& object) { return holds(&object, id); });
  return found == objects.all.end() ? nullptr : &*found;
}

bool agree(const Objects& objects, const Object& table) {
  return std::ranges::all_of(objects.all, [&](const Object& other) {
    return other.name != table.name || holds(&other, table.marker.id);
  });
}

void swap_in(Cluster& cluster, const Node& node, const TableSpec& spec, const std::string& id,
             Objects objects, const MakeDerived& make_derived) {
  const TableName storage = cluster.storage(spec.name);
  const TableName staged = staging_name(spec.name, id);
  const Object* fresh = find_table(objects, id);
  if (fresh == nullptr || fresh->name == storage) return;
  check_derived_names(cluster, spec.name, objects);
  const Object* old = objects.find(storage);
  if (old != nullptr && (old->marker.role != Role::kTable || old->marker.owner != spec.owner)) {
    refuse_taken(*old);
  }
  // The derived objects of earlier tries.
  for (const Object& object : objects.all) {
    if (object.name.table.starts_with(staged.table) && !object.marker.stamp.empty()) {
      drop(node, object.name);
    }
  }

  const TableName ours{staged.space, staged.table + "_" + random_id().substr(0, 8)};
  const auto waits = [&] {
    objects = survey(cluster, node, spec.name);
    if (!holds(objects.find(ours), id)) return false;
    require_everywhere(cluster, spec.name, *objects.find(ours));
    return true;
  };
  rename(node, fresh->name, ours);
  if (!waits()) return;
  try {
    if (old = objects.find(storage); old == nullptr) {
      rename(node, ours, storage);
    } else {
      exchange(node, ours, *old, make_derived(objects.find(ours)->columns), objects);
    }
  } catch (const Error& error) {
    // A refusal is final, so the table can go back to taking rows, and the slot is not held.
    if (error.fault() != Fault::kTransient && waits()) rename(node, ours, staged);
    throw;
  }
}

Objects survey_after_swap(Cluster& cluster, const Node& node, const TableName& table,
                          const std::string& id) {
  const TableName storage = cluster.storage(table);
  Objects objects = survey(cluster, node, table);
  if (!holds(objects.find(storage), id)) {
    fail(Fault::kTransient, "{}: another swap came between and undid this one", storage.text());
  }
  require_everywhere(cluster, table, *objects.find(storage));
  return objects;
}

}  // namespace walferry::clickhouse
