#include "bigquery/table_ddl.h"

#include <fmt/format.h>

#include <ctime>
#include <functional>
#include <map>

#include "base/error.h"
#include "base/parallel.h"
#include "bigquery/ddl/floor_edits.h"
#include "bigquery/ddl/membership.h"
#include "bigquery/ddl/statements.h"
#include "bigquery/ddl/text_keys.h"
#include "bigquery/ddl/union_change.h"

namespace walferry::bigquery {
namespace {

// For checks that do no I/O, and so would refuse the same again.
void refuse_for_good(const std::function<void()>& check) {
  try {
    check();
  } catch (const Error& error) {
    throw error.as_final();
  }
}

bool needs_new_table(const Manifest& manifest, const TableSpec& spec) {
  if (manifest.live.members.size() > 1) return false;
  Manifest trial = manifest;
  return admit(trial, spec, {}) == TableName{};
}

}  // namespace

TablePlan TableDdl::plan(const TableSpec& spec, std::span<const TableSpec> peers) {
  check_spec(spec, peers);
  const TableName view = view_name(spec.name);
  const TableName fresh = fresh_table_name(backing_dataset(view.space), view);
  if (spec.history != 0) return {histories_.plan(spec, fresh), notices(spec)};
  const Manifest before = catalog_.read(view);
  Manifest after = before;
  try {
    const TableName table = admit(after, spec, fresh);
    TablePlan plan{table_statements(rest_.project(), before, after, table), notices(spec)};
    if (after.live != before.live) {
      const std::string query = view_query(rest_.project(), after);
      plan.statements.push_back(fmt::format("CREATE OR REPLACE VIEW {} AS{}",
                                            quote_table(rest_.project(), view),
                                            query.substr(query.find('\n'))));
    }
    return plan;
  } catch (const Error& error) {
    // It waits for a reload, which goes on only if walferry starts.
    if (error.fault() != Fault::kTransient) throw;
    return {.notices = {error.what()}};
  }
}

Created TableDdl::create(const TableRef* former, const TableSpec& spec, Version floor) {
  check_spec(spec, {});
  const TableName view = view_name(spec.name);
  const std::optional<TableName> model = model_for(former, spec);
  if (spec.history != 0) {
    const Manifest stored = histories_.create(spec, model);
    return {required_target(stored, stored.live.table, spec)};
  }
  TableName table;
  Manifest stored;
  try {
    stored = catalog_.change(view, [&](Manifest& manifest) {
      if (manifest.empty()) manifest.model = model;
      // Each run of this edit needs a name of its own. A reload in place authorizes no dataset.
      table = admit(manifest, spec,
                    needs_new_table(manifest, spec)
                        ? fresh_table_name(rest_.datasets().ready_for_table(view.space), view)
                        : TableName{});
    });
  } catch (const Error& error) {
    if (error.fault() == Fault::kConfig && spec.record_source) {
      catalog_.change(view, [&](Manifest& manifest) { note_outdated(manifest, spec); });
    }
    throw;
  }
  // Only a load with no stored state has a floor. Any other must stay in its epoch, or it would
  // drop the changes that are waiting, and readers would miss those rows until it ends.
  const Member* member = stored.writer(table, spec);
  if (floor != Version{} && member != nullptr) allow_for_lost_notes(table, *member);
  return {.target = required_target(stored, table, spec), .replaces = stored.live.table != table};
}

// The table that had these values, for a view that has no table yet. A history's have been in the
// table itself.
std::optional<TableName> TableDdl::model_for(const TableRef* former, const TableSpec& spec) {
  if (former != nullptr) {
    const TableName view = view_name(former->spec.name);
    if (std::optional<TableName> table = catalog_.last_table(split_name(former->id), view)) {
      return table;
    }
  }
  if (spec.history == 0) return std::nullopt;
  const auto own = peek_manifest(rest_, view_name(table_of_history(spec.name)));
  return own && own->has_table() ? std::optional(own->live.table) : std::nullopt;
}

std::vector<Opened> TableDdl::open(std::span<const TableRef> tables) {
  // The members of a unified table share one reading of it.
  std::map<std::string, std::vector<std::size_t>> by_id;
  for (std::size_t at = 0; at < tables.size(); ++at) by_id[tables[at].id].push_back(at);
  const std::vector<decltype(by_id)::value_type> groups(by_id.begin(), by_id.end());
  std::vector<Opened> opened(tables.size());
  in_parallel(groups.size(), [&](std::size_t group) {
    const std::vector<std::size_t>& members = groups[group].second;
    const TableName id = split_name(groups[group].first);
    try {
      const auto [manifest, sound] = manifest_of(id, tables[members.front()].spec);
      for (const std::size_t at : members) {
        const TableSpec& spec = tables[at].spec;
        opened[at] = {.target = target_in(manifest, id, spec),
                      .half_exposed = manifest.is_moving(),
                      .intact = sound && !manifest.is_moving() && is_evolved(manifest, id, spec) &&
                                !is_staleness_due(manifest, id, spec, std::time(nullptr))};
      }
    } catch (const Error& error) {
      if (error.fault() == Fault::kTransient) throw;
      for (const std::size_t at : members) opened[at] = {.error = error};
    }
  });
  return opened;
}

TargetPtr TableDdl::alter(const TableSpec& from, const TableSpec& to, const std::string& id) {
  refuse_for_good([&] { check_spec(to, {}); });
  const TableName key = split_name(id);
  const TableName view = view_name(to.name);
  if (to.history != 0) {
    const std::optional<Manifest> stored = histories_.alter(from, to, key);
    return stored ? target_in(*stored, key, to) : nullptr;
  }
  if (from.record_source != to.record_source) return nullptr;
  if (from.name != to.name || catalog_.view_of(key) != view) {
    if (to.record_source) return nullptr;
    TableName table = catalog_.moved_table(key, view_name(from.name));
    if (table == key) table = catalog_.moved_table(key, view);
    const bool misnamed = from.name != to.name || catalog_.view_of(table) != view;
    if (misnamed && !catalog_.rename(table, from.name, to.name)) return nullptr;
  }
  bool evolved = false;
  const Manifest stored = catalog_.change(view, [&](Manifest& manifest) {
    refuse_for_good([&] { evolved = evolve(manifest, key, from, to); });
    const std::int64_t now = std::time(nullptr);
    if (evolved && (from.max_staleness_seconds != to.max_staleness_seconds ||
                    is_staleness_due(manifest, key, to, now))) {
      allow_staleness(manifest, key, to, now);
    }
  });
  return evolved ? target_in(stored, key, to) : nullptr;
}

TargetPtr TableDdl::expose(const TableTarget& target, Version floor) {
  const TableSpec& spec = target.spec();
  if (spec.history != 0) return required_target(catalog_.read(target.view()), target.key(), spec);
  const Manifest stored = catalog_.change(target.view(), [&](Manifest& manifest) {
    expose_table(manifest, target.key(), spec, {floor, target.has_nothing_below(floor)},
                 std::time(nullptr));
  });
  TargetPtr exposed = required_target(stored, target.key(), spec);
  if (stored.kind != ViewKind::kSingle) return exposed;
  return sweeper_.shed_hidden_rows(TableTarget::of(*exposed), stored);
}

void TableDdl::join_view(const TableName& view, const std::string& hash_key,
                         const std::string& record_source, const TableTarget& member) {
  const TableSpec spec = with_text_keys(member.spec(), member.format());
  if (spec.history != 0)
    return histories_.join(view, hash_key, record_source, spec, member.table());
  change_union(catalog_, view_name(view), [&](Manifest& manifest) {
    join_union(manifest, view, hash_key, record_source, spec);
  });
}

// As Catalog::inspect, for the view that the table is behind. Empty if the table is gone.
std::pair<Manifest, bool> TableDdl::manifest_of(const TableName& id, const TableSpec& spec) {
  const TableName named = view_name(spec.name);
  std::optional<TableName> view = catalog_.view_of(id);
  if (!view) {
    if (const TableName table = catalog_.moved_table(id, named); table != id) {
      view = catalog_.view_of(table);
    }
  }
  if (!view) return {};
  auto found = catalog_.inspect(*view);
  if (found.first.kind == ViewKind::kHistory && found.second) {
    found.second = !found.first.empty() && histories_.is_intact(found.first);
  }
  if (*view == named) return found;
  // A late request of an earlier rename may have pointed the table at a name that it has left.
  return {found.first.find(id) != nullptr ? found.first : catalog_.read(named), false};
}

// No query shows the deletes that BigQuery remembers, and their note may have been lost with the
// state table. So with no note, an earlier load's whole epoch counts as used, and the next load
// outranks those deletes even if it comes from a server whose log is further back.
void TableDdl::allow_for_lost_notes(const TableName& table, const Member& member) {
  const Version floor = member.floor.version;
  if (floor == Version{} || state_.newest_noted(table, member.record_source) != Version{}) return;
  constexpr Lsn kLastLsn = (Lsn{1} << Version::kEpochShift) - 1;
  const StateTable::Newest newest{member.record_source, Version::at(floor.epoch(), kLastLsn)};
  state_.note_newest(table, {&newest, 1});
}

}  // namespace walferry::bigquery
