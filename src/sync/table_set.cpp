#include "sync/table_set.h"

#include <algorithm>
#include <utility>

#include "plan/schema_diff.h"

namespace walferry {
namespace {

// A table that is dropped in the destination shows itself only when it is written to, so they are
// also looked at in turn.
constexpr std::chrono::seconds kRecheckInterval{10};
// They share one request.
constexpr std::size_t kRechecksAtOnce = 8;

std::vector<TableName> union_views_of(const SourceSetup& setup, const TableName& table) {
  std::vector<TableName> views;
  for (const UnifiedConfig& unified : setup.unified) {
    if (unified.kind == UnifiedKind::kView && unified.members.begin()->second.matches(table)) {
      views.push_back(unified_key(setup, unified, table).name);
    }
  }
  return views;
}

// The view reads its copy by name, and would fail for every source if that went away.
bool in_union_view(const SourceSetup& setup, const TableName& table) {
  return !union_views_of(setup, table).empty();
}

// What a copy is of, under any name: a source table, and as its history or as a unified member.
using CopyOf = std::tuple<postgres::Oid, postgres::Oid, std::optional<std::string>>;

CopyOf copy_of(const Shape& shape, const TableSpec& spec) {
  return {shape.oid, spec.history, spec.record_source};
}

// Why the table's changes do not reach the stream; empty if they do.
std::string obstacle_to(const DesiredTable& desired, const SourceSetup& setup,
                        const postgres::Catalog& catalog,
                        const std::map<TableName, std::string>& unpublished) {
  if (!setup.streams() || desired.published) return "";
  const auto failure = unpublished.find(desired.source_table);
  if (failure != unpublished.end()) return failure->second;
  if (!setup.keeps_publication()) return "it is not published yet";
  for (const postgres::Oid oid : desired.to_publish) {
    const auto of_child = unpublished.find(catalog.entries.at(oid).name);
    if (of_child != unpublished.end()) return of_child->second;
  }
  return "";
}

}  // namespace

TableSet::TableSet(Context& context, SourceRecord& stored, std::string system)
    : context_(context),
      system_(std::move(system)),
      insert_publication_(stored.checkpoint ? stored.checkpoint->insert_publication : 0),
      exclusions_(std::move(stored.exclusions)),
      exclusions_dirty_(exclusions_ != ExclusionRecord{}) {
  // A save that was cut short may have stored a renamed table, and not erased its former self.
  for (const auto& [key, record] : stored.tables) {
    if (!record.altering_from || key_of(*record.altering_from) == key) continue;
    const auto former = stored.tables.find(key_of(*record.altering_from));
    if (former != stored.tables.end() && former->second.target_id == record.target_id) {
      erased_.insert(former->first);
    }
  }
  for (auto& [key, record] : std::exchange(stored.tables, {})) {
    if (!erased_.contains(key))
      tables_[key] = std::make_unique<TableSync>(context, std::move(record));
  }
}

std::shared_ptr<const Selection> TableSet::select_from(const postgres::Catalog& catalog) {
  Known known{{}, exclusions_, system_, insert_publication_};
  for (const auto& [key, table] : tables_) {
    if (!table->record().target_id.empty()) known.tables[key] = &table->record();
  }
  auto selection = std::make_shared<const Selection>(select(context_.setup, catalog, known));
  exclusions_dirty_ = exclusions_dirty_ || selection->exclusions != exclusions_;
  exclusions_ = selection->exclusions;
  return selection;
}

void TableSet::apply(const std::shared_ptr<const Selection>& selection,
                     const postgres::Catalog& catalog,
                     const std::map<TableName, std::string>& unpublished) {
  told_before_ = std::exchange(told_, {});
  for (const auto& [table, failure] : unpublished) {
    tell_once(log::Level::kError, table.text() + ": " + failure);
  }
  follow_renames(*selection);
  // The latest copy of each table that has left its name.
  std::map<CopyOf, const TableSync*> left;
  for (const auto& [key, table] : tables_) {
    const TableRecord& record = table->record();
    const auto wanted = selection->desired.find(key);
    const bool stays =
        wanted != selection->desired.end() && wanted->second.shape.oid == record.shape.oid;
    if (stays || record.target_id.empty()) continue;
    const TableSync*& latest = left[copy_of(record.shape, record.spec)];
    if (latest == nullptr || latest->record().floor < record.floor) latest = table.get();
  }
  for (const auto& [key, desired] : selection->desired) {
    std::unique_ptr<TableSync>& table = tables_[key];
    if (!table) {
      table =
          std::make_unique<TableSync>(context_, TableRecord{desired.source_table, desired.spec});
      const auto former = left.find(copy_of(desired.shape, desired.spec));
      if (former != left.end()) table->succeed(*former->second);
    }
    table->want({selection, &desired}, catalog.position,
                obstacle_to(desired, context_.setup, catalog, unpublished));
  }
  retire_unwanted(*selection, catalog);
  show(*selection);
}

// A table that has only changed its name keeps its rows. Where names have been swapped or reused,
// each destination name simply follows the table that has it now.
void TableSet::follow_renames(const Selection& selection) {
  // By the table and its spec's `history`.
  std::map<std::pair<postgres::Oid, postgres::Oid>, TableKey> orphans;
  for (const auto& [key, table] : tables_) {
    const TableRecord& record = table->record();
    // A reload may be going into a staging table, which belongs to the old name.
    const bool may_be_staged = record.unswept && (record.loads_whole() || record.unexposed);
    // A history cannot be loaded again, so it follows even while an earlier change is under way.
    const bool busy = !table->has_history() && (may_be_staged || record.altering_from);
    if (!selection.desired.contains(key) && !key.record_source && !record.stale && !busy &&
        !in_union_view(context_.setup, record.source_table) && record.history.unions.empty()) {
      orphans[{record.shape.oid, record.spec.history}] = key;
    }
  }
  for (const auto& [key, desired] : selection.desired) {
    const auto orphan = orphans.find({desired.shape.oid, desired.spec.history});
    if (orphan == orphans.end() || key.record_source || tables_.contains(key) ||
        reason_to_reload(tables_.at(orphan->second)->record(), desired)) {
      continue;
    }
    tables_[key] = std::move(tables_.extract(orphan->second).mapped());
    erased_.insert(orphan->second);
  }
}

void TableSet::retire_unwanted(const Selection& selection, const postgres::Catalog& catalog) {
  std::erase_if(tables_, [&](const auto& entry) {
    return !selection.desired.contains(entry.first) && entry.second->record().target_id.empty();
  });
  for (const auto& [key, table] : tables_) {
    if (selection.desired.contains(key)) continue;
    const auto refusal = std::ranges::find(selection.refused, key, &Refusal::key);
    const auto entry = catalog.entries.find(table->record().shape.oid);
    if (refusal != selection.refused.end() && !refusal->skipped) {
      table->refuse(refusal->reason);
    } else if (entry == catalog.entries.end()) {
      table->retire("it was dropped at the source", catalog.position);
    } else if (entry->second.name != table->record().source_table) {
      table->retire("it was renamed to " + entry->second.name.text(), catalog.position);
    } else if (refusal != selection.refused.end() && refusal->history) {
      table->retire(refusal->reason, 0);
    } else {
      // Nothing more may be written: its rows may be about to be evicted.
      table->retire(
          table->has_history() ? "its history is no longer kept" : "it is no longer selected", 0);
    }
  }
}

void TableSet::show(const Selection& selection) {
  for (const std::string& notice : selection.notices) tell_once(log::Level::kWarn, notice);
  std::set<MonitorKey> shown;
  for (const auto& [key, table] : tables_) {
    const auto desired = selection.desired.find(key);
    shown.emplace(key, desired == selection.desired.end() ? table->record().source_table
                                                          : desired->second.source_table);
  }
  context_.link->monitor->status.with(
      [&](SourceStatus& status) { status.not_copied = selection.not_copied; });
  has_refusals_ = false;
  for (const Refusal& refusal : selection.refused) {
    if (shown.emplace(refusal.key, refusal.table).second) {
      context_.link->monitor->table({refusal.key, refusal.table})->with([&](TableStatus& status) {
        status.state = refusal.skipped ? TableState::kSkipped : TableState::kFailing;
        status.error = refusal.reason;
        status.method.reset();
        status.history = refusal.history;
      });
    }
    // A wait for the view must not pass over a member that it lacks.
    context_.link->monitor->table({refusal.key, refusal.table})->with([&](TableStatus& status) {
      status.union_views = union_views_of(context_.setup, refusal.table);
    });
    tell_once(refusal.skipped ? log::Level::kWarn : log::Level::kError, describe(refusal));
    has_refusals_ = has_refusals_ || !refusal.skipped;
  }
  context_.link->monitor->tables.with([&](auto& monitors) {
    std::erase_if(monitors, [&](const auto& monitor) { return !shown.contains(monitor.first); });
  });
}

void TableSet::tell_once(log::Level level, const std::string& message) {
  if (told_.insert(message).second && !told_before_.contains(message)) {
    log::write(level, context_.link->source + ": " + message);
  }
}

// A rename that was given up leaves a history's table under one name and its record under another.
// The copy that has since been made under the first takes over what is known of the past.
void TableSet::pass_on_histories() {
  std::map<std::string, TableSync*> followed;
  for (TableSync& table : all()) {
    if (table.has_history() && !table.record().stale) followed[table.record().target_id] = &table;
  }
  std::erase_if(tables_, [&](const auto& entry) {
    const TableRecord& record = entry.second->record();
    const auto heir = followed.find(record.target_id);
    if (heir == followed.end() || entry.second->phase() != TableSync::Phase::kStopped) return false;
    heir->second->inherit(record.history);
    erased_.insert(entry.first);
    return true;
  });
}

void TableSet::recheck_in_turn(const Tick& tick) {
  if (tick.now - last_recheck_ <= kRecheckInterval || tables_.empty()) return;
  last_recheck_ = tick.now;
  // In BigQuery a look is free, and is how a quiet table gets its `max_staleness` after a load.
  const auto may_look = [&](const TableSync& table) {
    return !tick.idle_since || table.record().spec.max_staleness_seconds != 0;
  };
  for (std::size_t count = 0; count < std::min(kRechecksAtOnce, tables_.size()); ++count) {
    const auto next = static_cast<std::ptrdiff_t>(++rechecks_ % tables_.size());
    TableSync& table = *std::next(tables_.begin(), next)->second;
    // One that is busy with DDL would ask later, by itself, about what that DDL has just seen.
    if (table.phase() >= TableSync::Phase::kLoading && may_look(table)) table.recheck();
  }
  for (TableSync& table : all()) {
    if (table.is_retired() && !tick.idle_since) table.recheck();
  }
}

void TableSet::step(Tick& tick) {
  recheck_in_turn(tick);
  // Making one takes several observations, and those come further apart the more tables there are.
  tick.made_ahead = 16 + (tables_.size() / 20);
  for (const TableSync& table : all()) table.count(tick);
  const std::size_t were_copying = tick.copying;
  for (TableSync& table : all()) table.step(tick);
  if (tick.history_found) pass_on_histories();
  std::erase_if(tables_, [&](const auto& entry) {
    if (!entry.second->is_pruned()) return false;
    erased_.insert(entry.first);
    context_.link->monitor->tables.with([&](auto& monitors) {
      monitors.erase({entry.first, entry.second->record().source_table});
    });
    return true;
  });
  if (tick.table_vanished) {
    for (TableSync& table : all()) table.recheck();
  }
  // A table that has had its step may be waiting for a turn that a later one has just given up.
  if (tick.table_vanished || (were_copying > 0 && tick.about_to_copy > 0)) tick.wake_soon();
}

TableSync* TableSet::with_channel(const TableChannel& channel) const {
  for (TableSync& table : all()) {
    if (table.channel() == &channel) return &table;
  }
  return nullptr;
}

bool TableSet::dirty() const {
  return exclusions_dirty_ || !erased_.empty() || std::ranges::any_of(all(), &TableSync::dirty);
}

TableSet::Changes TableSet::begin_save() {
  Changes changes{.erased = erasing_ = erased_};
  if (exclusions_dirty_) changes.exclusions = exclusions_;
  saving_exclusions_ = changes.exclusions;
  for (TableSync& table : all()) {
    table.note_insert_sum();
    if (!table.dirty()) continue;
    // Another table may have taken the name since.
    changes.erased.erase(key_of(changes.tables.emplace_back(table.begin_save()).spec));
  }
  return changes;
}

void TableSet::saved() {
  for (TableSync& table : all()) table.saved();
  for (const TableKey& key : erasing_) erased_.erase(key);
  exclusions_dirty_ = exclusions_dirty_ && saving_exclusions_ != exclusions_;
}

}  // namespace walferry
