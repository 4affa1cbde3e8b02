// What a table does in each phase, and what it makes of the outcome.

#include "sync/table/table_sync.h"

#include <utility>

#include "base/log.h"
#include "model/column_diff.h"
#include "plan/schema_diff.h"

namespace walferry {
namespace {

constexpr std::size_t kInspectionsAtOnce = 4;
constexpr std::chrono::milliseconds kLongestSwap{30'000};

// Whether a target for `from` still takes rows afterwards; see RowWriter::write.
bool only_adds_columns(const TableSpec& from, TableSpec to) {
  std::erase_if(to.columns, [&](const Column& column) {
    // An override may ask for a collection too.
    const bool never_null = is_collection(column.type) || !column.type_override.empty();
    const bool fills_rows =
        (to.record_source && column.backfill) || (to.native_types && never_null);
    return with_id(from.columns, column.id) == nullptr && !fills_rows;
  });
  return from == to;
}

}  // namespace

TableSync::Phase TableSync::phase() const {
  if (record_.stale) return desired_ && published() ? Phase::kCreating : Phase::kStopped;
  if (unpositioned_) return Phase::kPositioning;
  if (record_.altering_from) return Phase::kAltering;
  if (!target_) return Phase::kOpening;
  if (record_.unexposed && !record_.loads_whole()) return Phase::kExposing;
  const bool leaves_changed = !record_.unloaded_leaves.empty() || !record_.lost.empty();
  return record_.load || leaves_changed ? Phase::kLoading : Phase::kStreaming;
}

void TableSync::count(Tick& tick) const {
  const std::optional<LoadRun::Stage> stage = load_ ? std::optional(load_->stage()) : std::nullopt;
  if (load_ && load_->copying()) ++tick.copying;
  // One that is slow to get ready must not keep the others from their turn.
  const bool starting = starting_since_ && tick.now - *starting_since_ < std::chrono::seconds(2);
  if (starting || (stage == LoadRun::Stage::kQueued && phase() == Phase::kLoading)) {
    ++tick.about_to_copy;
  }
  if (planned_ && is_one_of<action::Inspect>(planned_->action)) ++tick.inspecting;
  if (planned_ && is_one_of<action::SealVersions>(planned_->action)) ++tick.sealing;
  if (planned_ && is_one_of<action::Stash>(planned_->action)) ++tick.stashing;
  if (record_.altering_from && record_.altering_from->name != record_.spec.name) {
    tick.vacating.insert(record_.altering_from->name);
  }
  watch_.count(tick, watches() && phase() == Phase::kStreaming && !failure_);
  if (channel_ && !trouble()) {
    tick.last_stored = std::max(tick.last_stored, channel_->get()->last_stored.load());
  }
}

void TableSync::add_watched(std::set<postgres::Oid>& leaves) const {
  for (const auto& [oid, leaf] : record_.shape.leaves) {
    if (desired_ && record_.shape.watches(leaf)) leaves.insert(oid);
  }
}

void TableSync::step(Tick& tick) {
  watch_.pay_off(tick);
  choose_wait_goal(tick);
  try {
    if (planned_ && is_ready(planned_->outcome)) take_outcome(tick);
    if (channel_) watch_channel(tick);
    // After a refused exposure the table is looked for at once, so that rows can flow meanwhile.
    if (tick.now >= backoff_.next() || (exposure_refused_ && !target_)) {
      advance(tick);
    } else {
      tick.wake_by(backoff_.next());
    }
  } catch (const Error& error) {
    note_failure(error, tick);
  }
  if (planned_ && !planned_->outcome.valid() && is_saved(tick, planned_->revision)) {
    const TableSpec& spec = desired_ ? desired_->spec : record_.spec;
    planned_->outcome =
        tick.start(planned_->action, spec.name.text() + "/" + spec.record_source.value_or(""));
  }
  note_currency(tick);
  if (wait_goal_) pursue_wait_goal(tick);
  if (channel_) channel_->hurry_if_awaited();

  const bool recovered = (failure_ || backoff_.failing()) && settled();
  if (recovered) {
    failure_.reset();
    backoff_.succeeded();
  }
  show();
  if (recovered) log::info("{}: recovered", label());
}

void TableSync::advance(Tick& tick) {
  // A phase that ends without an action leads to the next within the same step.
  for (std::optional<Phase> last; last != phase();) {
    switch (*(last = phase())) {
      case Phase::kStopped: rest(); break;
      case Phase::kStreaming: break;
      case Phase::kCreating: create(tick); break;
      case Phase::kPositioning: position(tick); break;
      case Phase::kAltering: alter(); break;
      case Phase::kOpening: plan(action::Open{ref(record_.spec)}, false); break;
      case Phase::kExposing:
        if (!planned_ && channel_->close()) plan(action::Expose{target_, record_.floor}, true);
        break;
      case Phase::kLoading: load(tick); break;
    }
    if (phase() >= Phase::kLoading) maintain(tick);
  }
  if (has_history()) keep_history(tick);
}

void TableSync::plan(Action action, bool after_save) {
  if (!planned_) planned_ = {std::move(action), after_save ? revision_ : 0};
}

bool TableSync::is_saved(Tick& tick, std::uint64_t revision) const {
  tick.wants_save = tick.wants_save || saved_revision_ < revision;
  return saved_revision_ >= revision;
}

void TableSync::take_outcome(Tick& tick) {
  Planned done = *std::exchange(planned_, std::nullopt);
  const Action& action = done.action;
  Outcome outcome;
  try {
    outcome = done.outcome.get();
  } catch (const Error& error) {
    if (failed(action, error)) throw;
    return;
  }
  if (is_one_of<action::Open, action::Create>(action)) unwatched_ = false;

  if (const auto* create = std::get_if<action::Create>(&action)) {
    if (phase() == Phase::kCreating) created(*create, outcome);
    tick.history_found = tick.history_found || has_history();
  } else if (const auto* alter = std::get_if<action::Alter>(&action)) {
    altered(*alter, outcome);
  } else if (const auto* expose = std::get_if<action::Expose>(&action)) {
    record_.unexposed = record_.floor != expose->floor;
    record_.exposed_floor = record_.unexposed ? std::optional(expose->floor) : std::nullopt;
    ++revision_;
    use_target(outcome.target);
  } else if (const auto* join = std::get_if<action::JoinViews>(&action)) {
    joined_ = join->views;
    if (!outcome.target) recheck();
  } else if (is_one_of<action::Open>(action) && record_.stale) {
    pruned_ = !outcome.target;
  } else if (is_one_of<action::Open>(action)) {
    opened(tick, outcome);
  } else if (const auto* seal = std::get_if<action::SealVersions>(&action)) {
    sealed(tick, *seal, outcome);
  } else if (const auto* leave = std::get_if<action::LeaveUnion>(&action)) {
    record_.history.unions.erase({leave->unified, leave->record_source});
    ++revision_;
  } else if (is_one_of<action::Stash>(action)) {
    stashed(*outcome.target);
  } else if (const auto* drop = std::get_if<action::DropStash>(&action)) {
    record_.kept.stashes.erase(drop->stash.name);
    ++revision_;
  } else if (is_one_of<action::Expire>(action)) {
    return;
  } else if (outcome.target) {
    inspection_due_ = false;
  } else {
    log::warn("{}: {} was changed in the destination", label(), record_.spec.name.text());
    context_.mending = true;
    forget_currency();
    invalidate("its destination table is not as walferry left it");
  }
}

bool TableSync::failed(const Action& action, const Error& error) {
  if (is_one_of<action::Open>(action) && (target_ || record_.stale)) {
    log::debug("{}: cannot look at its destination table: {}", label(), error.what());
    // A `wait` goes on only once that look has succeeded.
    const bool awaited = unwatched_ && wait_goal_ && !record_.stale;
    if (awaited) recheck();
    return awaited;
  }
  if (is_one_of<action::Expire>(action)) {
    log::warn("{}: cannot remove the versions that are past `history`: {}", label(), error.what());
    return false;
  }
  if (is_one_of<action::SealVersions>(action)) {
    sealer_.interrupt();
    history_failing_ = true;
    // A table that was dropped in the destination shows itself by refusing this.
    if (error.fault() == Fault::kRejected) recheck();
  }
  if (error.is_final() && is_one_of<action::Open, action::Alter, action::Inspect>(action)) {
    invalidate(error.what());
    return false;
  }
  const bool refused = error.fault() != Fault::kTransient;
  // No load makes up for the changes to rows that it keeps, so those wait as long as any may.
  if (refused && is_one_of<action::Create>(action) && !keeps_.any()) invalidate("");
  // A swap may have half happened, so the table is looked for again before rows flow on.
  if (is_one_of<action::Expose>(action)) target_.reset();
  exposure_refused_ = refused && is_one_of<action::Expose>(action);
  return true;
}

void TableSync::note_failure(const Error& error, Tick& tick) {
  const bool news = !failure_ || failure_->message != error.what();
  const bool same_kind = failure_ && failure_->is_like(error);
  failure_ = Trouble{error.fault(), error.what(), same_kind ? failure_->since : tick.now, tick.now};
  failure_->premature = error.is_premature();
  monitor_->with([](TableStatus& status) { ++status.retries; });
  starting_since_.reset();
  backoff_.failed(tick.now);
  tick.wake_soon();
  show();
  if (news) log_retry(label(), error, error.what());
}

void TableSync::alter() {
  if (planned_) return;
  if (!record_.altering_to) {
    record_.altering_to = record_.spec;
    ++revision_;
  }
  if (load_ && !only_adds_columns(*record_.altering_from, *record_.altering_to)) load_->interrupt();
  if (!channel_->close()) return;
  plan(action::Alter{*record_.altering_from, ref(*record_.altering_to)}, true);
}

void TableSync::altered(const action::Alter& alter, const Outcome& outcome) {
  if (!outcome.target) {
    // The changes that wait may be all that is left of rows that it keeps.
    const std::string reason = "the destination cannot make this change in place";
    keeps_.any() ? reload(reason) : invalidate(reason);
    return;
  }
  log::info("{}: changed {} to match", label(), alter.to.spec.name.text());
  // The destination may have only hidden the values of a column that is dropped or excluded.
  if (std::ranges::count(diff_columns(alter.from, alter.to.spec), nullptr, &ColumnChange::after) !=
      0) {
    record_.unswept = true;
    gc_.sweep_again();
  }
  record_.altering_from = std::exchange(record_.altering_to, std::nullopt);
  if (record_.altering_from == record_.spec) record_.altering_from.reset();
  ++revision_;
  use_target(outcome.target);
}

void TableSync::opened(Tick& tick, const Outcome& outcome) {
  if (!outcome.target) {
    if (target_) {
      log::warn("{}: {} has vanished from the destination", label(), record_.spec.name.text());
      tick.table_vanished = true;
    }
    context_.mending = tick.select_again = true;
    forget_currency();
    if (record_.spec.keyless()) record_.loaded = false;
    invalidate("its destination table is gone");
    return;
  }
  // A server that has failed its part of a swap never does it. Only a new table mends that.
  if (outcome.half_exposed && exposure_refused_ && failure_ &&
      tick.now - failure_->since > context_.stream.max_table_hold.value_or(kLongestSwap)) {
    invalidate("only some servers have swapped its table in");
    return;
  }
  inspection_due_ = !outcome.intact;
  joined_.clear();
  if (target_) return;
  if (!record_.unexposed) failure_.reset();
  target_ = outcome.target;
  sweep_wanted_ = target_->awaits_sweep();
  // An unanswered swap may yet give the target's name to the old table, so rows wait for Expose.
  if (phase() >= Phase::kLoading ||
      (phase() == Phase::kExposing && exposure_refused_ && !outcome.half_exposed)) {
    open_channel();
  }
}

void TableSync::open_channel() {
  if (!record_.awaits_cut()) channel_->open(target_);
}

void TableSync::use_target(TargetPtr target) {
  target_ = std::move(target);
  sweep_wanted_ = target_->awaits_sweep();
  joined_.clear();
  views_behind_ = true;
  // A load that cannot resume comes here again after each failure, which must be seen to last.
  if (context_.can_resume(record_)) failure_.reset();
  exposure_refused_ = false;
  if (!record_.altering_from) open_channel();
}

void TableSync::rest() {
  drop_spent_stash();
  if (!planned_ && is_retired() && std::exchange(recheck_due_, false)) {
    // The record may be ahead of the table, by an ALTER that was given up.
    const auto was =
        std::ranges::find(record_.kept.earlier, record_.target_id, &KeptRecord::Earlier::id);
    plan(action::Open{ref(was == record_.kept.earlier.end() ? record_.spec : was->specs.front())},
         false);
  }
}

// What goes on beside the stream and beside a load.
void TableSync::maintain(Tick& tick) {
  if (record_.spec.fresh && context_.streaming) gc_.trim(tick, *channel_, target_, record_);
  if (!planned_ && std::exchange(recheck_due_, false)) plan(action::Open{ref(record_.spec)}, false);
  if (!desired_) return;
  // A union view that has the table already must learn of its new columns before the load ends.
  const bool readers_have_it = !record_.loads_whole() || reloads_in_place_;
  if (readers_have_it && !inspection_due_ && desired_->views != joined_ &&
      (!has_history() || may_join_unions())) {
    plan(action::JoinViews{target_, desired_->views}, has_history());
  }
  if (record_.loads_whole()) return;
  if (!record_.unexposed && !record_.kept.earlier.empty()) {
    record_.kept.earlier.clear();
    ++revision_;
    route();
  }
  drop_spent_stash();
  // A statement that came late, a crash or a person may have changed the table or its views. An
  // inspection puts right what can be, and tells if that is not all.
  if (!planned_ && inspection_due_ && tick.inspecting < kInspectionsAtOnce) {
    ++tick.inspecting;
    plan(action::Inspect{ref(record_.spec)}, false);
  }
  const Lsn above_floor = record_.floor.commit_lsn() + (record_.floor.change == 0 ? 0 : 1);
  if (std::exchange(sweep_wanted_, false) && !std::exchange(record_.unswept, true)) ++revision_;
  if (record_.unswept && channel_->has_stored(tick, above_floor) &&
      gc_.sweep(tick, target_, record_.floor)) {
    record_.unswept = false;
    ++revision_;
  }
  if (record_.load || !context_.setup.streams() || has_history()) return;
  if (const auto age = context_.setup.destination.purge_deleted_rows) {
    gc_.purge(tick, target_, Version::at(record_.epoch, tick.checkpoint), *age);
  }
  if (record_.unexposed || !record_.truncations.empty()) return;
  if (record_.shape.method == Method::kMultiset) {
    gc_.delete_cancelled(tick, *channel_, target_, record_, context_.traits.between_rewrites);
  }
  // Counts that have moved for nothing are not worth waking the destination for.
  const auto progressed = [&] {
    if (!tick.idle_since) ++revision_;
  };
  if (watches() &&
      watch_.finds_change(tick, {record_, *desired_, *target_, *channel_, progressed})) {
    routine_reload_ = record_.shape.method == Method::kRecopy;
    reload("rows have changed that the stream does not carry");
  }
}

}  // namespace walferry
