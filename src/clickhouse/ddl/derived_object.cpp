#include "clickhouse/ddl/derived_object.h"

#include <algorithm>

#include "base/error.h"
#include "clickhouse/client/errors.h"
#include "clickhouse/ddl/overlay.h"
#include "clickhouse/ddl/storage.h"
#include "clickhouse/ddl/swap.h"

namespace walferry::clickhouse {
namespace {

DerivedObject make_view(const Cluster& cluster, const Exposure& exposure) {
  std::vector<std::string> columns;
  for (const std::string& name : exposure.shown) {
    const StoredColumn* column = find_column(exposure.columns, name);
    if (column == nullptr) {
      throw Error(Fault::kRejected, fmt::format("{}: the column \"{}\" is gone from ClickHouse",
                                                exposure.name.text(), name))
          .as_final();
    }
    if (name != kChildColumnName) columns.push_back(identifier(name) + " " + column->type);
  }
  std::string live = fmt::format("{} = 0", kIsDeleted);
  if (!exposure.floor.empty()) live += fmt::format(" AND {} >= {}", kVersion, exposure.floor);
  const std::string query =
      exposure.fresh ? overlaid_query(exposure, live)
                     : fmt::format("SELECT {} FROM {} FINAL\nWHERE {}", identifiers(exposure.shown),
                                   identifier(exposure.name), live);
  return {current_view(exposure.name), Role::kCurrentView, exposure.id,
          fmt::format("({})\nAS ({}\nSETTINGS {})", join(columns), query,
                      cluster.final_settings(exposure.fresh))};
}

DerivedObject make_distributed(const Cluster& cluster, const Exposure& exposure) {
  const auto columns = each_of(exposure.columns, &StoredColumn::definition);
  const TableName local = cluster.storage(exposure.name);
  return {exposure.name, Role::kDistributed, exposure.id,
          fmt::format("({})\nENGINE = Distributed({}, {}, {}, {})", join(columns),
                      literal(cluster.name()), literal(local.space), literal(local.table),
                      shard_expression(exposure.key))};
}

void require_role(const Object* object, Role role) {
  if (object != nullptr && object->marker.role != role) refuse_taken(*object);
}

std::string describe_holder(const Marker& marker) {
  switch (marker.role) {
    case Role::kForeign: break;
    case Role::kTable: return fmt::format("the table that walferry keeps for \"{}\"", marker.owner);
    case Role::kUnified: return "a unified table";
    case Role::kDistributed: return "a table that walferry keeps on a cluster";
    case Role::kCurrentView: return "the view of another table of walferry's";
    case Role::kUnionView: return "a union view";
    case Role::kOverlay: return "the overlay of another table of walferry's";
    case Role::kState: return "a table in which walferry keeps its progress";
  }
  return "a table or view that walferry did not make";
}

// `how` has a {} for the kind of object.
std::string create_derived(const DerivedObject& derived, fmt::format_string<const char*> how,
                           const TableName& as, const Node& node) {
  const bool table = derived.role == Role::kDistributed || derived.role == Role::kOverlay;
  return fmt::format("{} {}{} {}\nCOMMENT {}", fmt::format(how, table ? "TABLE" : "VIEW"),
                     identifier(as), node.on_cluster, derived.definition,
                     literal(format_marker(derived.marker())));
}

std::string replace_unfenced(const DerivedObject& derived, const Node& node) {
  return create_derived(derived, "CREATE OR REPLACE {}", derived.name, node);
}

void put_in_place(const Node& node, const DerivedObject& derived, const Object* present,
                  const Spares& spares) {
  try {
    run(node, derived.statements(node, present, spares));
  } catch (const ServerError& error) {
    // An Ordinary database exchanges nothing. The next look finds the spare.
    if (error.code() != kNotImplemented) throw;
    run(node, {replace_unfenced(derived, node)});
  }
}

bool drop_spares(const Node& node, const Objects& objects, const Spares& spares) {
  bool found = false;
  for (const Object& object : objects.all) {
    if (!object.name.table.starts_with(spares.prefix.table)) continue;
    drop(node, object.name);
    found = true;
  }
  return found;
}

}  // namespace

Spares::Spares(const TableName& table, std::string_view member)
    : prefix(staging_name(table, fingerprint(member).substr(0, 8) + "_")) {}

std::string DerivedObject::statement(const TableName& as, const Node& node) const {
  return create_derived(*this, "CREATE {} IF NOT EXISTS", as, node);
}

std::vector<std::string> DerivedObject::statements(const Node& node, const Object* present,
                                                   const Spares& spares) const {
  // The servers behind ON CLUSTER were not looked at, and one of them may have nothing to exchange.
  if (!node.on_cluster.empty()) return {replace_unfenced(*this, node)};
  if (present == nullptr) return {statement(name, node)};
  const TableName spare = spares.next();
  return {statement(spare, node),
          fmt::format("EXCHANGE TABLES {} AND {}", identifier(spare), identifier(name)),
          "DROP TABLE IF EXISTS " + identifier(spare)};
}

bool DerivedObject::is(const Object* object) const {
  return object != nullptr && object->marker.id == id &&
         object->marker.stamp == fingerprint(definition);
}

std::vector<DerivedObject> make_derived(const Cluster& cluster, const Exposure& exposure) {
  if (exposure.fresh) return {make_overlay(exposure), make_view(cluster, exposure)};
  if (!cluster.sharded()) return {make_view(cluster, exposure)};
  return {make_distributed(cluster, exposure), make_view(cluster, exposure)};
}

std::vector<TableName> names_taken(const Cluster& cluster, const TableName& table) {
  if (!cluster.sharded()) return {table, current_view(table), overlay_name(table)};
  return {cluster.storage(table), table, current_view(table)};
}

void check_derived_names(const Cluster& cluster, const TableName& table, const Objects& objects) {
  if (cluster.sharded()) require_role(objects.find(table), Role::kDistributed);
  require_role(objects.find(current_view(table)), Role::kCurrentView);
  require_role(objects.find(overlay_name(table)), Role::kOverlay);
}

bool installed(const std::vector<DerivedObject>& derived_objects, const Objects& objects) {
  // Anything beside these and the table is left over, or waits for a swap.
  return objects.all.size() == derived_objects.size() + 1 &&
         std::ranges::all_of(derived_objects, [&](const DerivedObject& one) {
           return one.is(objects.find(one.name));
         });
}

bool install(const Node& node, const std::vector<DerivedObject>& derived_objects,
             const Objects& objects, const Spares& spares) {
  if (drop_spares(node, objects, spares)) return true;
  bool replaced = false;
  for (const DerivedObject& derived : derived_objects) {
    const Object* present = objects.find(derived.name);
    require_role(present, derived.role);
    if (derived.is(present)) continue;
    if (derived.role == Role::kOverlay && present != nullptr && present->marker.id == derived.id) {
      adjust_overlay(node, derived);
    } else {
      put_in_place(node, derived, present, spares);
    }
    replaced = true;
  }
  for (const Object& object : objects.all) {
    if (object.marker.role == Role::kOverlay &&
        std::ranges::count(derived_objects, object.name, &DerivedObject::name) == 0) {
      drop(node, object.name);
    }
  }
  return replaced;
}

void drop(const Node& node, const TableName& name) {
  node.server->execute("DROP TABLE IF EXISTS " + identifier(name) + node.on_cluster,
                       {{"max_table_size_to_drop", "0"}});
}

void refuse_taken(const Object& object) {
  fail(Fault::kConfig,
       "{}: that name is taken in ClickHouse by {}; drop or rename it, or choose another `name` or "
       "`database`",
       object.name.text(), describe_holder(object.marker));
}

}  // namespace walferry::clickhouse
