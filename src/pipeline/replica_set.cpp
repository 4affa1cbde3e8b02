#include "pipeline/replica_set.h"

#include <algorithm>

#include "base/log.h"
#include "state/gap.h"
#include "pipeline/publishing.h"
#include "plan/schema_diff.h"
#include "state/state_format.h"
#include "postgres/catalog/names.h"

namespace walferry {
namespace {

// A table that is dropped in the destination shows itself only when it is written to, so they are
// also looked at in turn.
constexpr std::chrono::seconds kCheckInterval{10};

// The view reads its copy by name, and would fail for every source if that went away.
bool in_union_view(const SourceSetup& setup, const TableName& table) {
  return std::ranges::any_of(setup.unified, [&](const UnifiedConfig& unified) {
    return unified.kind == UnifiedKind::kView && unified.members.begin()->second.matches(table);
  });
}

}  // namespace

ReplicaSet::ReplicaSet(Context& context, std::map<TableKey, TableRecord> stored,
                       ExclusionRecord exclusions, postgres::Oid publication)
    : context_(context),
      publication_(publication),
      system_(postgres::system_identifier(context.source)),
      exclusions_(std::move(exclusions)),
      exclusions_dirty_(exclusions_ != ExclusionRecord{}) {
  for (auto& [key, state] : stored) {
    replicas_[key] = std::make_unique<Replica>(context, std::move(state));
  }
}

void ReplicaSet::look_at_catalog(Lsn checkpoint) {
  // First, as a name that is reused costs a reload only while an old layout may still arrive.
  for_each([&](Replica& replica) { replica.forget_layouts(checkpoint); });
  if (catalog_.stamp.empty() || retry_due(Clock::now()) ||
      postgres::catalog_stamp(context_.source, catalog_) != catalog_.stamp) {
    reconcile();
  }
}

void ReplicaSet::read_catalog() {
  const SourceSetup& setup = context_.setup;
  catalog_ = postgres::read_catalog(context_.source, setup.publication(), [&](const auto& catalog) {
    return choose_tables(setup, catalog);
  });
  if (!setup.streams()) return;
  if (catalog_.publication.oid != publication_) {
    throw Gap(Gap::Kind::kMissed,
              fmt::format("the publication {} was dropped", setup.publication()));
  }
  require_all_row_changes(setup, catalog_.publication);
}

Selection ReplicaSet::select_tables() {
  Known known{{}, exclusions_, system_};
  for (const auto& [key, replica] : replicas_) {
    if (!replica->state().target_id.empty()) known.tables[key] = &replica->state();
  }
  read_catalog();
  Selection selection = select(context_.setup, catalog_, known);
  exclusions_dirty_ = exclusions_dirty_ || selection.exclusions != exclusions_;
  exclusions_ = selection.exclusions;
  return selection;
}

void ReplicaSet::reconcile() {
  Selection selection = select_tables();
  PublishingResult publishing;
  if (context_.setup.keeps_publication()) {
    publishing = update_publication(context_.source, context_.setup, catalog_, selection);
    if (publishing.changed) {
      selection = select_tables();
      // If this look shows more to do, the next must not be skipped.
      if (!publishes_as_wanted(catalog_, selection)) catalog_.stamp.clear();
    }
  }
  if (publishing.failures.empty()) {
    publishing_backoff_.succeeded();
  } else {
    publishing_backoff_.failed(Clock::now());
  }

  told_before_ = std::exchange(told_, {});
  for (const auto& [table, failure] : publishing.failures) {
    tell_once(log::Level::kError, table.text() + ": " + failure);
  }
  follow_renames(selection);
  apply(selection, publishing.failures);
  show(selection);
}

// A table that has only changed its name keeps its rows. Where names have been swapped or reused,
// each destination name simply follows the table that has it now.
void ReplicaSet::follow_renames(const Selection& selection) {
  std::map<postgres::Oid, TableKey> orphans;
  for (const auto& [key, replica] : replicas_) {
    const TableRecord& state = replica->state();
    if (!selection.desired.contains(key) && !key.record_source && !state.stale && !state.load &&
        !state.altering_from && !in_union_view(context_.setup, state.source_table)) {
      orphans[state.shape.oid] = key;
    }
  }
  for (const auto& [key, desired] : selection.desired) {
    const auto orphan = orphans.find(desired.shape.oid);
    if (orphan == orphans.end() || key.record_source || replicas_.contains(key) ||
        reason_to_reload(replicas_.at(orphan->second)->state(), desired)) {
      continue;
    }
    replicas_[key] = std::move(replicas_.extract(orphan->second).mapped());
    erased_.push_back(orphan->second);
  }
}

void ReplicaSet::apply(const Selection& selection,
                       const std::map<TableName, std::string>& unpublished) {
  for (const auto& [key, desired] : selection.desired) {
    std::unique_ptr<Replica>& replica = replicas_[key];
    if (!replica) {
      replica = std::make_unique<Replica>(context_, TableRecord{desired.source_table, desired.spec});
      std::erase(erased_, key);
    }
    std::string obstacle;
    if (context_.setup.streams() && !desired.published) {
      const auto failure = unpublished.find(desired.source_table);
      obstacle = failure == unpublished.end() ? "it is not published yet" : failure->second;
    }
    replica->want(desired, catalog_.position, obstacle);
  }
  std::erase_if(replicas_, [&](const auto& entry) {
    return !selection.desired.contains(entry.first) && entry.second->state().target_id.empty();
  });
  for (const auto& [key, replica] : replicas_) {
    if (selection.desired.contains(key)) continue;
    const auto refusal = std::ranges::find(selection.refused, key, &Refusal::key);
    if (refusal != selection.refused.end() && !refusal->skipped) {
      replica->refuse(refusal->reason);
      continue;
    }
    const auto entry = catalog_.entries.find(replica->state().shape.oid);
    if (entry == catalog_.entries.end()) {
      replica->retire("it was dropped at the source", catalog_.position);
    } else if (entry->second.name != replica->state().source_table) {
      replica->retire("it was renamed to " + entry->second.name.text(), catalog_.position);
    } else {
      // Nothing more may be written: its rows may be about to be evicted.
      replica->retire("it is no longer selected", 0);
    }
  }
}

void ReplicaSet::show(const Selection& selection) {
  for (const std::string& notice : selection.notices) tell_once(log::Level::kWarn, notice);
  std::set<MonitorKey> shown;
  for (const auto& [key, replica] : replicas_) {
    const auto desired = selection.desired.find(key);
    shown.emplace(key, desired == selection.desired.end() ? replica->state().source_table
                                                        : desired->second.source_table);
  }
  refusals_.clear();
  for (const Refusal& refusal : selection.refused) {
    if (shown.emplace(refusal.key, refusal.table).second) {
      context_.link->monitor->table({refusal.key, refusal.table})->with([&](TableStatus& status) {
        status.state = refusal.skipped ? TableState::kSkipped : TableState::kFailing;
        status.error = refusal.reason;
      });
    }
    const std::string message = describe(refusal);
    tell_once(refusal.skipped ? log::Level::kWarn : log::Level::kError, message);
    if (!refusal.skipped) refusals_.push_back(message);
  }
  context_.link->monitor->tables.with([&](auto& monitors) {
    std::erase_if(monitors, [&](const auto& monitor) { return !shown.contains(monitor.first); });
  });
}

void ReplicaSet::tell_once(log::Level level, const std::string& message) {
  if (told_.insert(message).second && !told_before_.contains(message)) {
    log::write(level, context_.link->source + ": " + message);
  }
}

void ReplicaSet::advance(Turn& turn) {
  for_each([&](const Replica& replica) {
    if (replica.copying() && turn.load_slots > 0) --turn.load_slots;
    if (replica.channel() != nullptr && !replica.trouble()) {
      turn.last_stored = std::max(turn.last_stored, replica.channel()->last_stored.load());
    }
  });
  for_each([&](Replica& replica) { replica.advance(turn); });
  if (turn.now - last_check_ > kCheckInterval && !replicas_.empty() && !turn.destination_away) {
    check_a_target(turn);
  }
}

void ReplicaSet::check_a_target(Turn& turn) {
  last_check_ = turn.now;
  next_to_check_ = (next_to_check_ + 1) % replicas_.size();
  try {
    const auto next = std::next(replicas_.begin(), static_cast<std::ptrdiff_t>(next_to_check_));
    if (next->second->check_target()) return;
    // Where one is gone, all may be.
    for_each([](Replica& replica) { replica.check_target(); });
    turn.again_soon = true;
  } catch (const Error& error) {
    log::debug("{}: cannot look at the destination's tables: {}", context_.link->source,
               error.what());
  }
}

Replica* ReplicaSet::with_channel(const TableChannel& channel) const {
  const auto found = std::ranges::find_if(
      replicas_, [&](const auto& entry) { return entry.second->channel() == &channel; });
  return found == replicas_.end() ? nullptr : found->second.get();
}

void ReplicaSet::for_each(const std::function<void(Replica&)>& visit) const {
  for (const auto& [key, replica] : replicas_) visit(*replica);
}

bool ReplicaSet::awaits_destination() const {
  return std::ranges::any_of(replicas_, [](const auto& entry) {
    const std::optional<Trouble> trouble = entry.second->trouble();
    return trouble && trouble->fault == Fault::kTransient;
  });
}

bool ReplicaSet::complete() const {
  return std::ranges::all_of(replicas_, [](const auto& entry) { return entry.second->complete(); });
}

bool ReplicaSet::dirty() const {
  return exclusions_dirty_ ||
         std::ranges::any_of(replicas_, [](const auto& entry) { return entry.second->dirty(); });
}

std::vector<StateEntry> ReplicaSet::changed_entries() const {
  const std::string slot = context_.setup.slot();
  std::vector<StateEntry> entries;
  // First, since a write may be cut short, and a table with a copy is not taken for a new one.
  if (exclusions_dirty_) entries.push_back(encode_state(slot, exclusions_));
  for_each([&](const Replica& replica) {
    if (replica.dirty()) entries.push_back(encode_state(slot, replica.state()));
  });
  for (const TableKey& key : erased_) entries.push_back(erase_state(slot, key));
  return entries;
}

void ReplicaSet::saved() {
  for_each([](Replica& replica) { replica.saved(); });
  erased_.clear();
  exclusions_dirty_ = false;
}

}  // namespace walferry
