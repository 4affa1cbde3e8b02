// What a table does beside all else if it is a history; see HistorySealer and Snapshots.
#include <algorithm>

#include "sync/table/table_sync.h"

namespace walferry {

void TableSync::keep_history(Tick& tick) {
  constexpr std::size_t kSealsAtOnce = 2;
  if (planned_) return;
  for (const auto& [unified, record_source] : record_.history.unions) {
    const auto is_it = [&, &name = unified, &member = record_source](const ViewMembership& view) {
      return view.view == name && view.record_source == member;
    };
    // A union's snapshot would fail for good, for all its members.
    if (desired_ ? std::ranges::none_of(desired_->views, is_it) : retire_at_.has_value()) {
      return plan(action::LeaveUnion{unified, record_source}, false);
    }
  }
  if (phase() != Phase::kStreaming || !tick.goal || !sealer_.can_reach(*tick.goal)) return;
  if (auto expiry = sealer_.take_expiry(target_)) return plan(std::move(*expiry), true);
  const SnapshotGoal goal = sealer_.choose(*tick.goal);
  if (sealer_.has_reached(goal) || !channel_->has_stored(tick, goal.position)) return;

  if (auto seal = sealer_.next_seal(goal, *channel_->get(), target_)) {
    if (tick.sealing >= kSealsAtOnce) return tick.wake_soon();
    ++tick.sealing;
    // A successor must seal the same endings and loads.
    plan(std::move(*seal), true);
    return;
  }
  const bool passed = sealer_.pass(goal, tick.idle_since.has_value());
  const bool ages = desired_ && (!tick.idle_since || sealer_.has_past());
  if ((ages && sealer_.age(desired_->retention)) || passed) ++revision_;
  if (!sealer_.has_reached(*tick.goal)) tick.wake_soon();
}

// Otherwise a gap that the next session finds would begin early.
void TableSync::wind_down() {
  if (sealer_.has_passed()) ++revision_;
}

void TableSync::sealed(Tick& tick, const action::SealVersions& seal, const Outcome& outcome) {
  tick.sealed_for += outcome.took;
  history_failing_ = false;
  if (!sealer_.sealed(seal, outcome)) return;
  if (desired_) sealer_.age(desired_->retention);
  ++revision_;
}

// A union must not get a member whose snapshot fails, and a successor must know that it has one.
bool TableSync::may_join_unions() {
  HistoryRecord& history = record_.history;
  if (!history.in_snapshot && history.unions.empty()) return false;
  for (const ViewMembership& view : desired_->views) {
    if (history.unions.emplace(view.view, view.record_source).second) ++revision_;
  }
  return true;
}

bool TableSync::awaits_round(const std::optional<SnapshotGoal>& goal) const {
  if (phase() != Phase::kStreaming || (fails() && !unannounced_)) return false;
  if (wait_goal_ && (!goal || goal->asked < wait_goal_->asked)) return true;
  return needs_later_goal(goal) || (record_.history.baselines.empty() && !sealer_.is_announced());
}

TableSync::Standing TableSync::standing(Tick& tick) const {
  using Progress = Standing::Progress;
  const auto stand = [&](Progress progress, std::string reason = {}) {
    // What readers are told must outlast a crash.
    if (progress == Progress::kSealed && !is_saved(tick, revision_)) progress = Progress::kSealing;
    const bool followed = desired_ && (progress != Progress::kLeftOut || !fails() || unannounced_);
    return Standing{progress, std::move(reason), sealer_.entry(followed), record_.history.sealed};
  };
  if (!desired_) return stand(Progress::kLeftOut, obstacle_);
  const std::optional<Trouble> problem = trouble();
  if (problem && !problem->premature && !unannounced_) {
    // A server that is away keeps all the tables back alike.
    Clock::duration patience = std::chrono::minutes(problem->fault == Fault::kTransient ? 10 : 1);
    if (context_.once) {
      patience = problem->fault == Fault::kTransient ? context_.stream.timeout : kOncePatience;
    }
    if (tick.now - problem->since > patience) return stand(Progress::kLeftOut, problem->message);
  }
  const bool reaches = sealer_.can_reach(*tick.goal);
  if (reaches && sealer_.has_reached(*tick.goal)) return stand(Progress::kSealed);
  const HistoryRecord& history = record_.history;
  if (!history.in_snapshot && (!reaches || !history.baselines.empty())) {
    return stand(Progress::kLeftOut, "it is still being loaded");
  }
  return stand(reaches ? Progress::kSealing : Progress::kReloading);
}

void TableSync::announced(const Standing& standing, const SnapshotGoal& goal,
                          const std::string& held_by) {
  using Progress = Standing::Progress;
  const bool moved = held_by.empty();
  const bool shown = moved && standing.progress == Progress::kSealed;
  const bool left_out = moved && standing.progress == Progress::kLeftOut;
  if (sealer_.announced(standing.entry, shown ? std::optional(goal.asked) : std::nullopt,
                        left_out)) {
    ++revision_;
  }
  if (standing.progress == Progress::kReloading) sealer_.owe_round();
  unannounced_.reset();
  std::string note;
  if (standing.progress == Progress::kLeftOut) {
    note = "it is left out of the snapshot, as " + standing.reason;
  } else if (!moved) {
    note = "the snapshot stays where it is until " + held_by + " has been loaded again";
  }
  monitor_->with([&](TableStatus& status) { status.snapshot_note = note; });
  show();
}

void TableSync::inherit(HistoryRecord history) {
  if (record_.history.sealed != 0) return;
  history.unions.merge(record_.history.unions);
  record_.history = std::move(history);
  ++revision_;
}

void TableSync::unannounced(const Error& error) {
  const Clock::time_point now = Clock::now();
  unannounced_ = {error.fault(), error.what(), unannounced_ ? unannounced_->since : now, now};
  unannounced_->premature = error.is_premature();
}

}  // namespace walferry
