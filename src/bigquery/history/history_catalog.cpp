#include "bigquery/history/history_catalog.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/each_of.h"
#include "bigquery/history/history_rows.h"
#include "bigquery/history/layout.h"
#include "model/column_diff.h"

namespace walferry::bigquery {
namespace {

constexpr std::chrono::seconds kContentionPatience{30};

// It is how walferry knows the companion for its own.
std::string description_of(const TableName& name) {
  return "Kept by walferry, together with the view " + view_name(name).text();
}

std::string create_table_sql(std::string_view project, const Generation& generation) {
  const auto fields = each_of(generation.fields, [](const Field& field) {
    return quote_name(field.name) + " " + type_name(field.type);
  });
  return fmt::format("CREATE TABLE {} (\n  {}\n) PARTITION BY DATE({}){}{}",
                     quote_table(project, generation.table), fmt::join(fields, ",\n  "), kValidFrom,
                     generation.clustering.empty() ? "" : " CLUSTER BY ",
                     fmt::join(each_of(generation.clustering, quote_name), ", "));
}

// Makes a union's member read what the history with the manifest `own` shows.
void follow(Member& member, const Manifest& own) {
  const Member& stored = own.live.members.front();
  const MemberHistory& details = stored.history.value();
  member.history = {own.name, details.table, details.announcements};
  member.view = view_name(own.name);
  member.native_types = stored.native_types;
  member.columns.clear();
  for (const MemberColumn& column : stored.columns) {
    if (is_hidden(column.id)) continue;
    MemberColumn& shown =
        member.columns.emplace_back(MemberColumn{column.id,
                                                 column.name,
                                                 column.source_type,
                                                 column.number,
                                                 {column.name, shown_type(column)}});
    shown.mapping = {.exact = column.keeps_exact(), .was_text = column.mapping.was_text};
    shown.labels = column.labels;
    shown.hashed = column.hashed;
  }
  // The hidden columns come first.
  const std::size_t hidden = stored.columns.size() - member.columns.size();
  member.key.clear();
  for (const std::size_t position : stored.key) {
    if (position >= hidden) member.key.push_back(position - hidden);
  }
}

}  // namespace

std::vector<std::string> HistoryCatalog::plan(const TableSpec& spec) {
  const std::string& project = rest_.project();
  const TableName view = view_name(spec.name);
  const Manifest before = catalog_.read(view);
  Manifest after = before;
  std::ignore = admit_history(after, spec, fresh_table_name(view), announcements_.table().name());
  require_free_names(spec.name, after.kind);
  std::vector<std::string> statements;
  if (after == before) return statements;
  if (before.empty()) statements.push_back(create_table_sql(project, after.live));
  const std::size_t known = (before.empty() ? after : before).live.fields.size();
  for (const Field& field : std::span(after.live.fields).subspan(known)) {
    statements.push_back(fmt::format("ALTER TABLE {} ADD COLUMN {} {}",
                                     quote_table(project, after.live.table), quote_name(field.name),
                                     type_name(field.type)));
  }
  std::vector<Companion> all = companions(project, after);
  all.insert(all.begin(), {view, false, history_query(project, after)});
  for (const Companion& each : all) {
    const std::string name = quote_table(project, each.name);
    statements.push_back(
        each.function ? fmt::format("CREATE OR REPLACE TABLE FUNCTION {}({} TIMESTAMP) AS\n{}",
                                    name, kMomentParameter, each.query)
                      : fmt::format("CREATE OR REPLACE VIEW {} AS\n{}", name, each.query));
  }
  return statements;
}

Manifest HistoryCatalog::create(const TableSpec& spec) {
  const TableName view = view_name(spec.name);
  require_free_names(spec.name, ViewKind::kHistory);
  announcements_.table().make();
  // The views name the marks. If those were dropped, the earlier loads' rows stay hidden.
  if (const Manifest before = catalog_.read(view); before.kind == ViewKind::kHistory) {
    const TableName& table = before.live.table;
    if (!before.empty()) rest_.create_table(marks_table(table), define_marks(table));
  }
  Manifest stored = catalog_.change(view, [&](Manifest& manifest) {
    std::ignore =
        admit_history(manifest, spec, fresh_table_name(view), announcements_.table().name());
  });
  install_companions(spec.name, stored.kind);
  HistoryRows(rest_, appender_, stored).clear_retired_fields();
  return stored;
}

std::optional<Manifest> HistoryCatalog::alter(const TableSpec& from, const TableSpec& to,
                                              const TableName& table) {
  const TableName view = view_name(to.name);
  // Without its baselines, a history would show none of the rows that were loaded.
  if (!rest_.find(marks_table(table))) return std::nullopt;
  announcements_.table().make();
  if (from.name != to.name || catalog_.view_of(table) != view) {
    if (taken_name(to.name, ViewKind::kHistory)) return std::nullopt;
    if (!catalog_.rename(table, from.name, to.name)) return std::nullopt;
  }
  bool evolved = false;
  Manifest stored = catalog_.change(
      view, [&](Manifest& manifest) { evolved = evolve(manifest, table, from, to); });
  if (!evolved) return std::nullopt;
  install_companions(to.name, stored.kind);
  if (view_name(from.name) != view) drop_companions(from.name);
  const auto is_dropped = [&](const Column& column) { return !with_id(to.columns, column.id); };
  if (std::ranges::any_of(from.columns, is_dropped)) {
    HistoryRows(rest_, appender_, stored).clear_retired_fields();
  }
  return stored;
}

bool HistoryCatalog::is_intact(const Manifest& manifest) {
  const auto is_right = [&](const Companion& companion) {
    const std::optional<StoredTable> stored = find(companion);
    return stored && !stored->expires && stored->query == companion.query;
  };
  return std::ranges::all_of(companions(rest_.project(), manifest), is_right) &&
         rest_.find(marks_table(manifest.live.table)) && announcements_.table().find();
}

void HistoryCatalog::join(const TableName& name, const std::string& hash_key,
                          const std::string& record_source, const TableSpec& member,
                          const TableName& table) {
  const Manifest own = catalog_.read(view_name(member.name));
  if (own.writer(table, member) == nullptr) fail_as_gone(member.name.text(), table);
  const TableName history = history_view(name);
  require_free_names(history, ViewKind::kHistoryUnion);
  std::map<TableName, Manifest> others;
  const auto edit = [&](Manifest& manifest) {
    for (Member& other : manifest.live.members) {
      const auto found = other.history ? others.find(other.history->table) : others.end();
      if (found != others.end()) follow(other, found->second);
    }
    join_union(manifest, history, hash_key, record_source, member);
    follow(*find_member(manifest.live.members, record_source), own);
  };
  try {
    catalog_.change(view_name(history), edit);
  } catch (const Error& error) {
    if (error.fault() == Fault::kTransient) throw;
    // BigQuery refuses a view that names a column which another member has lost. That member may be
    // waiting for this one in the same way, as when one migration has changed them all.
    others = members_of(history);
    catalog_.change(view_name(history), edit);
  }
  install_companions(history, ViewKind::kHistoryUnion);
}

void HistoryCatalog::leave(const TableName& name, const std::string& record_source) {
  const TableName history = history_view(name);
  const TableName view = view_name(history);
  // Where no member has had a history, that name may be anyone's.
  const std::optional<StoredTable> stored = rest_.find(view);
  const std::optional<Manifest> found = stored ? read_manifest(view, stored->query) : std::nullopt;
  if (!found || found->kind != ViewKind::kHistoryUnion) return;
  catalog_.change(view, [&](Manifest& manifest) { remove_member(manifest, record_source); });
  install_companions(history, found->kind);
}

std::map<TableName, Manifest> HistoryCatalog::members_of(const TableName& name) {
  std::map<TableName, Manifest> found;
  const Manifest whole = catalog_.read(view_name(name));
  for (const Member& member : whole.live.members) {
    if (!member.history) continue;
    const TableName& table = member.history->table;
    const std::optional<TableName> view = catalog_.view_of(table);
    Manifest own = view ? catalog_.read(*view) : Manifest{};
    if (own.find(table) != nullptr) found[table] = std::move(own);
  }
  return found;
}

std::optional<StoredTable> HistoryCatalog::find(const Companion& companion) {
  return companion.function ? rest_.find_function(companion.name) : rest_.find(companion.name);
}

std::optional<TableName> HistoryCatalog::taken_name(const TableName& name, ViewKind kind) {
  for (const Companion& companion : companions_of(name, kind)) {
    const std::optional<StoredTable> stored = find(companion);
    if (stored && stored->description != description_of(name)) return companion.name;
  }
  return std::nullopt;
}

void HistoryCatalog::require_free_names(const TableName& name, ViewKind kind) {
  const std::optional<TableName> taken = taken_name(name, kind);
  if (!taken) return;
  fail(Fault::kConfig,
       "{} exists in BigQuery, and the history of {} needs that name; drop it, or give one of the "
       "two another name",
       taken->text(), table_of_history(name).text());
}

// Another process may change a union meanwhile. So the etags are read before the manifest, and it
// ends only after a pass that has nothing to store.
void HistoryCatalog::install_companions(const TableName& name, ViewKind kind) {
  const std::string description = description_of(name);
  for (Backoff backoff = kCallBackoff;;) {
    const auto present = each_of(companions_of(name, kind), [&](auto& one) { return find(one); });
    const Manifest manifest = catalog_.read(view_name(name));
    if (manifest.kind != kind || (manifest.empty() && !manifest.is_union())) {
      fail(Fault::kTransient, "{} was changed by someone else", name.text());
    }
    const std::vector<Companion> wanted = companions(rest_.project(), manifest);
    bool settled = true;
    for (std::size_t at = 0; at < wanted.size(); ++at) {
      const auto& [own, function, query] = wanted[at];
      const std::optional<StoredTable>& stored = present[at];
      if (stored && stored->description != description) require_free_names(name, kind);
      if (stored && stored->expires) rest_.keep(own);
      if (stored && stored->query == query) continue;
      settled = false;
      const std::string etag = stored ? stored->etag : "";
      std::ignore = function ? rest_.put_function(own, kMomentParameter, query, etag, description)
                             : rest_.put_view(own, query, etag, description);
    }
    if (settled) return;
    if (!backoff.pause(kContentionPatience)) {
      fail(Fault::kTransient, "others keep changing the views of {}", name.text());
    }
  }
}

void HistoryCatalog::drop_companions(const TableName& name) {
  if (rest_.find(view_name(name))) return;
  for (const Companion& companion : companions_of(name, ViewKind::kHistory)) {
    const std::optional<StoredTable> stored = find(companion);
    if (!stored || stored->description != description_of(name)) continue;
    companion.function ? rest_.drop_function(companion.name) : rest_.drop(companion.name);
  }
}

}  // namespace walferry::bigquery
