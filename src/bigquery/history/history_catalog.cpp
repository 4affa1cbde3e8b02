#include "bigquery/history/history_catalog.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/each_of.h"
#include "bigquery/ddl/manifest_edits.h"
#include "bigquery/ddl/spare_fields.h"
#include "bigquery/ddl/statements.h"
#include "bigquery/ddl/union_change.h"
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

}  // namespace

std::vector<std::string> HistoryCatalog::plan(const TableSpec& spec, const TableName& fresh) {
  const std::string& project = rest_.project();
  const TableName view = view_name(spec.name);
  const Manifest before = catalog_.read(view);
  Manifest after = before;
  std::ignore = admit_history(after, spec, fresh, announcements_.table().name());
  require_free_names(spec.name, after.kind);
  if (after == before) return {};
  std::vector<std::string> statements = table_statements(project, before, after, after.live.table);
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

Manifest HistoryCatalog::create(const TableSpec& spec, const std::optional<TableName>& model) {
  const TableName view = view_name(spec.name);
  require_free_names(spec.name, ViewKind::kHistory);
  announcements_.table().make();
  // The views name the marks. If those were dropped, the earlier loads' rows stay hidden.
  if (const Manifest before = catalog_.read(view); before.kind == ViewKind::kHistory) {
    const TableName& table = before.live.table;
    if (!before.empty()) rest_.create_table(marks_table(table), define_marks(table));
  }
  Manifest stored = catalog_.change(view, [&](Manifest& manifest) {
    TableName fresh;
    if (manifest.empty()) {
      manifest.model = model;
      fresh = fresh_table_name(rest_.datasets().ready_for_table(view.space), view);
    }
    std::ignore = admit_history(manifest, spec, fresh, announcements_.table().name());
  });
  install_companions(spec.name, stored.kind);
  remove_retired_values(stored);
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
  if (view_name(from.name) != view) {
    pass_on_grants(from.name, to.name);
    drop_companions(from.name);
  }
  const auto is_dropped = [&](const Column& column) { return !with_id(to.columns, column.id); };
  if (std::ranges::any_of(from.columns, is_dropped)) {
    remove_retired_values(stored);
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
  change_union(catalog_, view_name(history), [&](Manifest& manifest) {
    join_union(manifest, history, hash_key, record_source, member);
    follow_view(*find_member(manifest.live.members, record_source), own);
  });
  install_companions(history, ViewKind::kHistoryUnion);
}

void HistoryCatalog::leave(const TableName& name, const std::string& record_source) {
  const TableName history = history_view(name);
  const TableName view = view_name(history);
  // Where no member has had a history, that name may be anyone's.
  const std::optional<Manifest> found = peek_manifest(rest_, view);
  if (!found || found->kind != ViewKind::kHistoryUnion) return;
  catalog_.change(view, [&](Manifest& manifest) { remove_member(manifest, record_source); });
  install_companions(history, found->kind);
}

// The values go first: a dropped field's bytes stay for an unknown time, and its chains need them.
void HistoryCatalog::remove_retired_values(const Manifest& manifest) {
  const std::vector<std::string>& retired = manifest.live.members.front().retired;
  if (retired.empty()) return;
  std::vector<std::string> guarded = manifest.live.guarded;
  std::erase_if(guarded, [&](const std::string& name) {
    return name != kExactField && std::ranges::count(retired, name) == 0;
  });
  rest_.access().require_full_sight(manifest.live.table, guarded);
  HistoryRows(rest_, appender_, manifest).clear_retired_fields();
  std::ignore = drop_spare_fields(rest_, catalog_, manifest);
}

void HistoryCatalog::pass_on_grants(const TableName& from, const TableName& to) {
  if (rest_.find(view_name(from))) return;
  const std::vector<Companion> old = companions_of(from, ViewKind::kHistory);
  const std::vector<Companion> renamed = companions_of(to, ViewKind::kHistory);
  for (std::size_t at = 0; at < old.size(); ++at) {
    const std::optional<StoredTable> stored = old[at].function ? std::nullopt : find(old[at]);
    if (stored && stored->description == description_of(from)) {
      rest_.access().copy_grants(old[at].name, renamed[at].name);
    }
  }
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
