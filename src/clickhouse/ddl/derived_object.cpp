#include "clickhouse/ddl/derived_object.h"

#include <algorithm>
#include <functional>
#include <tuple>

#include "base/each_of.h"
#include "base/error.h"
#include "clickhouse/client/errors.h"
#include "clickhouse/ddl/final_settings.h"
#include "clickhouse/ddl/keyless_rows.h"
#include "clickhouse/ddl/storage.h"
#include "clickhouse/ddl/swap.h"

namespace walferry::clickhouse {
namespace {

// Far above what a writer puts there. It bounds what many processes or failed reloads leave.
constexpr std::size_t kMostOverlayRows = 200'000;

std::string key_identity(const Exposure& exposure) {
  const auto unequal_to_itself = [&](const std::string& name) {
    const StoredColumn* column = find_column(exposure.columns, name);
    const auto type = column != nullptr ? parse_type(column->type) : std::nullopt;
    return type && (type->nullable || type->array || type->family == Family::kFloat);
  };
  std::string key = "(" + identifiers(exposure.key) + ")";
  if (std::ranges::none_of(exposure.key, unequal_to_itself)) return key;
  return "toString(tuple" + key + ")";
}

// The Memory table that shows readers the changes that their table does not have yet. For each key
// the view takes the higher version of the two tables, so writes to either still commute.
DerivedObject make_overlay(const Exposure& exposure) {
  DerivedObject overlay{overlay_name(exposure.name), Role::kOverlay, exposure.id};
  std::vector<std::string> definitions;
  // A user's expression may need any of the table's columns.
  const bool computes = std::ranges::any_of(exposure.columns, &StoredColumn::is_materialized);
  for (StoredColumn column : exposure.columns) {
    if (!computes && column.name != kVersion && column.name != kIsDeleted &&
        std::ranges::count(exposure.shown, column.name) == 0) {
      continue;
    }
    if (column.is_old_name()) column.fill.clear();
    column.comment.clear();
    definitions.push_back(column.definition());
    overlay.columns.push_back(std::move(column));
  }
  overlay.definition = fmt::format("({})\nENGINE = Memory SETTINGS max_rows_to_keep = {}",
                                   join(definitions), kMostOverlayRows);
  return overlay;
}

// The view's query, less its settings. `live` is the condition for a row of the table to be shown.
// The overlay is read once, into a constant, and before the table. So each key is served by exactly
// one branch, and a row that has been trimmed by then is in the table.
std::string overlaid_query(const Exposure& exposure, const std::string& live) {
  constexpr std::size_t kFirstValue = 4;
  const std::string identity = key_identity(exposure);
  const std::string row = fmt::format("tuple({}, {}, {}, {})", identity, kVersion, kIsDeleted,
                                      identifiers(exposure.shown));
  // The key stays outside the tuple, so that a reader's condition on it reaches the table's index.
  std::vector<std::string> results;
  std::vector<std::string> key_aliases;
  std::vector<std::string> overlay_keys;
  std::vector<std::string> key_columns;
  for (std::size_t at = 0; at < exposure.shown.size(); ++at) {
    const std::string& name = exposure.shown[at];
    std::string value = fmt::format("_walferry_newest.{}", kFirstValue + at);
    if (std::ranges::count(exposure.key, name) != 0) {
      value = key_aliases.emplace_back(fmt::format("_walferry_key_{}", at));
      overlay_keys.push_back(fmt::format("_walferry_row.{} AS {}", kFirstValue + at, value));
      key_columns.push_back(identifier(name));
    }
    results.push_back(value + " AS " + identifier(name));
  }
  return fmt::format(
      "WITH (SELECT groupArray({row}) FROM {overlay}{above_floor}) AS _walferry_fresh\n"
      "SELECT * FROM (\n"
      "SELECT {results} FROM (SELECT {aliases}, argMax(_walferry_row, _walferry_row.2) AS "
      "_walferry_newest FROM (\n"
      "  SELECT arrayJoin(_walferry_fresh) AS _walferry_row, {overlay_keys}\n"
      "  UNION ALL SELECT {row}, {keys} FROM {table}\n"
      "  WHERE {identity} IN _walferry_fresh.1 AND {version} > arrayMin(_walferry_fresh.2)\n"
      ") GROUP BY {aliases}) WHERE _walferry_newest.3 = 0\n"
      "UNION ALL SELECT {shown} FROM {table} FINAL\n"
      "WHERE {live} AND {identity} NOT IN _walferry_fresh.1)",
      fmt::arg("row", row), fmt::arg("overlay", identifier(overlay_name(exposure.name))),
      fmt::arg("above_floor", exposure.floor.empty()
                                  ? ""
                                  : fmt::format(" WHERE {} >= {}", kVersion, exposure.floor)),
      fmt::arg("results", join(results)), fmt::arg("aliases", join(key_aliases)),
      fmt::arg("overlay_keys", join(overlay_keys)), fmt::arg("keys", join(key_columns)),
      fmt::arg("table", identifier(exposure.name)), fmt::arg("identity", identity),
      fmt::arg("version", kVersion), fmt::arg("shown", identifiers(exposure.shown)),
      fmt::arg("live", live));
}

// Whether a column of type `wide` takes what is sent for `narrow`, and reads the same. Labels are
// sent as their numbers.
bool extends(std::string_view wide, std::string_view narrow) {
  const auto has = parse_type(wide);
  const auto sent = parse_type(narrow);
  const auto order = [](const Label& label) { return std::tie(label.number, label.name); };
  return holds_all_of(wide, narrow) &&
         (!has || !sent || std::ranges::includes(has->labels, sent->labels, {}, order, order));
}

// Gives an overlay that is there the columns of `wanted`, and keeps its rows.
// No column is dropped or narrowed for not being wanted: the view that is in place may read it, and
// another process may know of a newer member.
void adjust_overlay(const Node& node, const DerivedObject& wanted) {
  const StoredColumns actual = read_columns(*node.server, wanted.name);
  std::vector<std::string> commands;
  for (const StoredColumn& column : wanted.columns) {
    const StoredColumn* present = find_column(actual, column.name);
    const bool recomputed =
        present != nullptr && column.is_materialized() && present->fill != column.fill;
    if (present != nullptr && !recomputed && extends(present->type, column.type)) continue;
    if (present != nullptr && extends(column.type, present->type)) {
      commands.push_back("MODIFY COLUMN " + column.definition());
      continue;
    }
    if (present != nullptr) {
      run(node, {alter_statement(node, wanted.name,
                                 {"DROP COLUMN IF EXISTS " + identifier(column.name)})});
    }
    commands.push_back("ADD COLUMN IF NOT EXISTS " + column.definition());
  }
  // One that the user has dropped would still be computed, from columns that may go.
  for (const StoredColumn& column : actual) {
    const StoredColumn* now = find_column(wanted.columns, column.name);
    if (column.is_materialized() && (now == nullptr || !now->is_materialized())) {
      commands.push_back("MODIFY COLUMN " + identifier(column.name) + " REMOVE MATERIALIZED");
    }
  }
  commands.push_back("MODIFY COMMENT " + literal(format_marker(wanted.marker())));
  run(node, {alter_statement(node, wanted.name, commands)});
}

// Whether the primary index or the partitions can serve a condition on the column. All versions of
// a row are alike there.
bool locates(const Exposure& exposure, const std::string& name) {
  return std::ranges::count(exposure.key, name) != 0 || is_in_layout(exposure.layout, name);
}

// No index is used for a condition on what `identity` gives. It is applied outside the read, since
// a Distributed table cannot give an ALIAS column to an expression of the same name.
std::string hide_from_indexes(const Exposure& exposure, const std::string& query) {
  const auto value = [&](const std::string& name) {
    return locates(exposure, name) ? identifier(name)
                                   : fmt::format("identity({0}) AS {0}", identifier(name));
  };
  return fmt::format("SELECT {} FROM ({})", join(each_of(exposure.shown, value)), query);
}

DerivedObject make_view(const Cluster& cluster, const Exposure& exposure) {
  const bool hides = !exposure.fresh && must_hide_from_indexes(cluster);
  std::vector<std::string> columns;
  for (const std::string& name : exposure.shown) {
    const StoredColumn* column = find_column(exposure.columns, name);
    if (column == nullptr) {
      throw Error(Fault::kRejected, fmt::format("{}: the column \"{}\" is gone from ClickHouse",
                                                exposure.name.text(), name))
          .as_final();
    }
    if (!is_hidden(name)) columns.push_back(column->view_definition());
  }
  std::string live =
      hides ? fmt::format("identity({}) = 0", kIsDeleted) : fmt::format("{} = 0", kIsDeleted);
  if (!exposure.floor.empty()) live += fmt::format(" AND {} >= {}", kVersion, exposure.floor);
  live = with_keyless_rules(std::move(live), exposure.name, exposure.key, exposure.floor);
  std::string query =
      exposure.fresh ? overlaid_query(exposure, live)
                     : fmt::format("SELECT {} FROM {} FINAL\nWHERE {}", identifiers(exposure.shown),
                                   identifier(exposure.name), live);
  if (hides) query = hide_from_indexes(exposure, query);
  return {current_view(exposure.name), Role::kCurrentView, exposure.id,
          fmt::format("({})\nAS ({}\nSETTINGS {})", join(columns), query,
                      view_settings(cluster, exposure.fresh))};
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
    case Role::kVersions:
      return fmt::format("a history that walferry keeps for \"{}\"", marker.owner);
    case Role::kHistoryView:
    case Role::kHistoryUnion: return "a view of a table's history";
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

std::vector<DerivedObject> make_derived(const Cluster& cluster, Exposure exposure) {
  for (const StoredColumn& column : exposure.columns) {
    if ((column.is_materialized() || column.is_exact()) &&
        std::ranges::count(exposure.shown, column.name) == 0) {
      exposure.shown.push_back(column.name);
    }
  }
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
  bool replaced = false;
  for (const Object& object : objects.all) {
    if (!object.name.table.starts_with(spares.prefix.table)) continue;
    drop(node, object.name);
    replaced = true;
  }
  if (replaced) return true;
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

void drain_overlay(const Node& node, const TableSpec& spec) {
  const TableName overlay = overlay_name(spec.name);
  Server& server = *node.server;
  if (look_up(server, {spec.name, overlay}).all.size() < 2 || !has_rows(server, overlay)) return;
  StoredColumns stored = read_columns(server, spec.name);
  std::erase_if(stored, std::mem_fn(&StoredColumn::is_old_name));
  // An earlier try has changed the table, and so has drained the overlay before.
  const auto gone = [&](const Column& column) { return !find_column(stored, column.name); };
  if (std::ranges::any_of(spec.columns, gone)) return;
  std::vector<std::string> names;
  for (const StoredColumn& column : read_columns(server, overlay)) {
    const StoredColumn* own = find_column(stored, column.name);
    if (own != nullptr && (own->fill.empty() || own->fill.starts_with("DEFAULT"))) {
      names.push_back(column.name);
    }
  }
  server.insert_select(fmt::format("INSERT INTO {0} ({1}) SELECT {1} FROM {2}",
                                   identifier(spec.name), identifiers(names), identifier(overlay)));
  delete_from_overlay(server, spec.name, "1");
}

void delete_from_overlay(Server& server, const TableName& table, const std::string& condition) {
  try {
    server.execute(
        fmt::format("ALTER TABLE {} DELETE WHERE {}", identifier(overlay_name(table)), condition));
  } catch (const ServerError& error) {
    if (!error.missing()) throw;
  }
}

void drop(const Node& node, const TableName& name) {
  node.execute("DROP TABLE IF EXISTS " + identifier(name) + node.on_cluster,
               {{"max_table_size_to_drop", "0"}});
}

void drop_owned(const Node& node, const Objects& objects, const std::string& owner) {
  std::vector<Object> ours = objects.all;
  std::erase_if(ours, [](const Object& object) { return object.marker.role == Role::kForeign; });
  const auto is_derived = [](const Object& object) { return !object.marker.stamp.empty(); };
  // The tables go last, since only they say whose the views are.
  const auto tables = std::ranges::stable_partition(ours, is_derived);
  const auto is_others = [&](const Object& table) {
    return table.marker.role == Role::kUnified || table.marker.owner != owner;
  };
  if (std::ranges::any_of(tables, is_others)) return;
  for (const Object& object : ours) {
    node.execute(
        fmt::format("DROP TABLE IF EXISTS {}{} SYNC", identifier(object.name), node.on_cluster),
        {{"max_table_size_to_drop", "0"}});
  }
}

void refuse_taken(const Object& object) {
  fail(Fault::kConfig,
       "{}: that name is taken in ClickHouse by {}; drop or rename it, or choose another `name` or "
       "`database`",
       object.name.text(), describe_holder(object.marker));
}

}  // namespace walferry::clickhouse
