#include "clickhouse/ddl/overlay.h"

#include <algorithm>
#include <functional>

#include "base/error.h"
#include "clickhouse/client/errors.h"
#include "clickhouse/client/sql.h"
#include "clickhouse/ddl/storage.h"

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

}  // namespace

TableName overlay_name(const TableName& table) {
  return {table.space, "_walferry_fresh_" + fingerprint(table.table)};
}

void require_one_server(Server& server, const TableName& table) {
  const std::vector<Row> signs = server.select(
      fmt::format("SELECT 'the server is ClickHouse Cloud' FROM system.settings "
                  "WHERE name = 'cloud_mode' AND value = '1' "
                  "UNION ALL SELECT 'its database has the engine ' || engine FROM system.databases "
                  "WHERE name = {0} AND match(engine, '^(Replicated|Shared)') "
                  "UNION ALL SELECT 'it has the engine ' || engine FROM system.tables "
                  "WHERE database = {0} AND name = {1} AND match(engine, '^(Replicated|Shared)')",
                  literal(table.space), literal(table.table)));
  if (signs.empty()) return;
  fail(Fault::kConfig,
       "{}: destination.fresh keeps rows in one server's memory, but {}, so readers could land on "
       "a replica without them; remove `fresh`",
       table.text(), signs.front().at(0));
}

DerivedObject make_overlay(const Exposure& exposure) {
  DerivedObject overlay{overlay_name(exposure.name), Role::kOverlay, exposure.id};
  std::vector<std::string> definitions;
  for (StoredColumn column : exposure.columns) {
    if (column.name != kVersion && column.name != kIsDeleted &&
        std::ranges::count(exposure.shown, column.name) == 0) {
      continue;
    }
    column.comment.clear();
    definitions.push_back(column.definition());
    overlay.columns.push_back(std::move(column));
  }
  overlay.definition = fmt::format("({})\nENGINE = Memory SETTINGS max_rows_to_keep = {}",
                                   join(definitions), kMostOverlayRows);
  return overlay;
}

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

// No column is dropped or narrowed for not being wanted: the view that is in place may read it, and
// another process may know of a newer member.
void adjust_overlay(const Node& node, const DerivedObject& wanted) {
  const StoredColumns actual = read_columns(*node.server, wanted.name);
  std::vector<std::string> commands;
  for (const StoredColumn& column : wanted.columns) {
    const StoredColumn* present = find_column(actual, column.name);
    if (present != nullptr && holds_all_of(present->type, column.type)) continue;
    if (present != nullptr && holds_all_of(column.type, present->type)) {
      commands.push_back("MODIFY COLUMN " + column.definition());
      continue;
    }
    if (present != nullptr) {
      run(node, {alter_statement(node, wanted.name,
                                 {"DROP COLUMN IF EXISTS " + identifier(column.name)})});
    }
    commands.push_back("ADD COLUMN IF NOT EXISTS " + column.definition());
  }
  commands.push_back("MODIFY COMMENT " + literal(format_marker(wanted.marker())));
  run(node, {alter_statement(node, wanted.name, commands)});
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
    if (find_column(stored, column.name) != nullptr) names.push_back(column.name);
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

}  // namespace walferry::clickhouse
