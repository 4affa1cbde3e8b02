#include "clickhouse/ddl/additions.h"

#include <algorithm>

#include "base/log.h"
#include "clickhouse/client/sql.h"
#include "clickhouse/ddl/final_settings.h"
#include "clickhouse/ddl/storage.h"

namespace walferry::clickhouse {
namespace {

// Where `word` first is outside all quotes and brackets, or else the end.
std::size_t find_outside(std::string_view text, std::string_view word) {
  int depth = 0;
  char quote = 0;
  for (std::size_t at = 0; at < text.size(); ++at) {
    const char c = text[at];
    if (quote != 0) {
      if (c == '\\') ++at;
      if (c == quote) quote = 0;
      continue;
    }
    if (depth == 0 && text.substr(at).starts_with(word)) return at;
    if (c == '\'' || c == '`') quote = c;
    if (c == '(' || c == '[') ++depth;
    if (c == ')' || c == ']') --depth;
  }
  return text.size();
}

// Cuts `text` short at `word`, and gives what followed that.
std::string cut_at(std::string& text, std::string_view word) {
  const std::size_t at = find_outside(text, word);
  std::string rest = text.substr(std::min(at + word.size(), text.size()));
  text.resize(at);
  return rest;
}

std::vector<std::string> split_list(std::string text) {
  std::vector<std::string> items;
  while (!text.empty()) text = cut_at(items.emplace_back(std::move(text)), ", ");
  return items;
}

// The parts of a table's CREATE statement, as the server prints it. No system table has them all.
struct Definition {
  Definition(Server& server, const TableName& table) {
    Row row = read_properties(server, table, "create_table_query, engine_full");
    std::string list = cut_at(row.at(0), " (");
    elements = split_list(list.substr(0, find_outside(list, ")")));
    settings = split_list(cut_at(row.at(1), " SETTINGS "));
    // The server prints this in the place of a secret.
    std::erase_if(settings,
                  [](const std::string& one) { return one.find("[HIDDEN]") != one.npos; });
    ttl = cut_at(row.at(1), " TTL ");
  }

  [[nodiscard]] std::string column(const std::string& name) const {
    const auto found = std::ranges::find_if(
        elements, [&](const std::string& one) { return one.starts_with(identifier(name)); });
    return found == elements.end() ? "" : *found;
  }

  // The clauses that say how the column is stored.
  [[nodiscard]] std::string storage(const std::string& name) const {
    std::string text = column(name);
    text.erase(0, std::min({find_outside(text, " CODEC("), find_outside(text, " STATISTICS("),
                            find_outside(text, " TTL "), find_outside(text, " SETTINGS (")}) +
                      1);
    // The server has filled in the width of the type, which may have changed.
    for (const std::string_view codec : {"Delta(", "Gorilla("}) {
      const std::size_t at = text.find(codec);
      if (at != std::string::npos) text.erase(at + codec.size() - 1, std::size("(4)") - 1);
    }
    return text;
  }

  std::vector<std::string> elements;  // Columns, indexes, constraints and projections.
  std::vector<std::string> settings;
  std::string ttl;
};

// An old name is still there only because something of the user's needs it. A table of theirs has
// no comments to go by, but had no extra column without a default.
bool is_users(const StoredColumn& column, const Object& table) {
  if (column.is_old_name()) return true;
  return !column.comment.starts_with(kOurColumn) &&
         (!made_by_user(table.columns) || !column.fill.empty());
}

std::vector<std::string> missing_additions(Server& server, const Object& old, const Object& fresh) {
  const Definition from(server, old.name);
  const Definition to(server, fresh.name);
  std::vector<std::string> commands;
  for (const std::string& setting : from.settings) {
    if (std::ranges::count(to.settings, setting) == 0)
      commands.push_back("MODIFY SETTING " + setting);
  }
  for (const StoredColumn& column : old.columns) {
    const std::string storage = from.storage(column.name);
    if (find_column(fresh.columns, column.name) == nullptr) {
      const std::string element = from.column(column.name);
      if (is_users(column, old) && !element.empty()) commands.push_back("ADD COLUMN " + element);
    } else if (!storage.empty() && storage != kKeyCodec && storage != to.storage(column.name)) {
      commands.push_back(fmt::format("MODIFY COLUMN {} {}", identifier(column.name), storage));
    }
  }
  for (const std::string& element : from.elements) {
    const bool is_column = element.starts_with('`');
    if (!is_column && std::ranges::count(to.elements, element) == 0)
      commands.push_back("ADD " + element);
  }
  if (from.ttl != to.ttl)
    commands.push_back(from.ttl.empty() ? "REMOVE TTL" : "MODIFY TTL " + from.ttl);
  return commands;
}

// A version that the floor hides, so that its marker can never hide a row that readers see. Its
// change is a position too, since `_peerdb_version` adds that to the commit.
Version just_below(Version floor) {
  if (floor.change != 0) return {floor.commit, floor.change - 1};
  return {floor.commit - 1, floor.commit_lsn() - 1};
}

}  // namespace

std::vector<std::string> read_settings(Server& server, const TableName& table) {
  return Definition(server, table).settings;
}

void carry_additions(const Node& node, const Object& old, const Object& fresh, bool loaded) {
  for (const std::string& command : missing_additions(*node.server, old, fresh)) {
    if (!loaded && command.starts_with("ADD CONSTRAINT")) continue;
    try {
      run(node, {alter_statement(node, fresh.name, {command})});
    } catch (const Error& error) {
      if (!error.is_final()) throw;
      if (loaded)
        log::warn("{}: the fresh table goes without \"{}\": {}", old.name.text(), command,
                  error.what());
    }
  }
}

void feed_materialized_views(Cluster& cluster, const Node& node, const TableSpec& spec,
                             const Object& table, const Object& old, Version floor) {
  // A node that stands for the whole cluster has to reach the other shards' rows.
  const bool local = node.on_cluster.empty();
  const auto source = [&](const Object& object) {
    return local ? identifier(object.name) : cluster.across_shards(object.name);
  };
  const auto insert = [&](const std::vector<std::string>& columns, const std::string& query) {
    const std::string statement =
        fmt::format("INSERT INTO {} ({}, {}, {}) SELECT {} SETTINGS {}",
                    local ? identifier(table.name)
                          : cluster.insert_target(table.name, shard_expression(key_names(spec))),
                    identifiers(columns), kVersion, kIsDeleted, identifiers(columns) + query,
                    final_settings(cluster));
    cluster.insert(table.name.space, [&](Settings settings) {
      settings.emplace_back("max_bytes_before_external_group_by", std::to_string(256 << 20));
      node.server->insert_select(statement, std::move(settings));
    });
  };
  if (old.name != table.name) cluster.await_rows(old.name);
  const std::string kept =
      fmt::format("FROM {} WHERE {} >= {}", source(table), kVersion, literal(floor));
  if (old.name != table.name) {
    std::vector<std::string> names = column_names(spec);
    if (std::ranges::any_of(table.columns, &StoredColumn::is_exact))
      names.emplace_back(kExactColumn);
    insert(names, fmt::format(", {}, {} {}", kVersion, kIsDeleted, kept));
  }
  if (floor == Version{}) return;

  std::vector<std::string> keys;
  std::vector<std::string> old_keys;
  for (const Column& column : spec.columns) {
    if (!column.locates) continue;
    const StoredColumn* was = find_column(old.columns, column.name);
    const StoredColumn* now = find_column(table.columns, column.name);
    if (was == nullptr || now == nullptr || !holds_all_of(now->type, was->type) ||
        was->hashed() != now->hashed()) {
      log::warn(
          "{}: its old keys do not fit the column \"{}\", so the materialized view {} is not "
          "told of the rows that were deleted before the reload; refill that view's table",
          table.name.text(), column.name, table.dependents);
      return;
    }
    keys.push_back(column.name);
    const std::string name = identifier(column.name);
    const auto type = parse_type(now->type);
    old_keys.push_back((type ? converted(name, *type) : name) + " AS " + name);
  }
  // Unlike NOT IN, a grouping can spill to the disk, and takes NULL and NaN as equal to themselves.
  insert(keys,
         fmt::format(", {0}, 1 FROM (SELECT {1}, 0 AS _walferry_kept FROM {2} FINAL WHERE {3} = 0 "
                     "AND {4} < {5} "
                     "UNION ALL SELECT {6}, 1 {7}) GROUP BY {6} HAVING max(_walferry_kept) = 0",
                     literal(just_below(floor)), join(old_keys), source(old), kIsDeleted, kVersion,
                     literal(floor), identifiers(keys), kept));
}

}  // namespace walferry::clickhouse
