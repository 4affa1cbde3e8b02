#include "sync/snapshots.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include "base/log.h"

namespace walferry {
namespace {

using Progress = TableSync::Standing::Progress;

auto histories_in(const TableSet& tables) {
  return tables.all() | std::views::filter(&TableSync::has_history);
}

}  // namespace

void Snapshots::begin_tick(Tick& tick) {
  if (is_ready(announcing_)) take_announcement(tick);
  if (stage_ == Stage::kResting && is_due(tick)) {
    stage_ = Stage::kPositioning;
    began_ = tick.now;
    next_goal_.asked = std::chrono::system_clock::now();
  }
  if (stage_ == Stage::kPositioning) {
    // Where the log stands still, a load's position is the last there is.
    const auto needs_more = [&](const TableSync& table) { return table.needs_later_goal(goal_); };
    const bool is_new = std::ranges::any_of(histories_in(tables_), needs_more);
    if (const Observation* seen =
            tick.ask(ticket_, kPosition | kTime | (is_new ? kNewPosition : 0))) {
      next_goal_.position = seen->position;
      next_goal_.time = seen->before_position;
      stage_ = Stage::kLooking;
    }
  }
  if (stage_ == Stage::kLooking && tick.ask(ticket_, kLook) != nullptr) {
    goal_ = next_goal_;
    stage_ = Stage::kSealing;
  }
  tick.goal = goal_;
}

bool Snapshots::is_due(Tick& tick) const {
  constexpr std::chrono::milliseconds kSoonest{50};
  bool wanted = false;
  bool awaited = false;
  for (const TableSync& table : histories_in(tables_)) {
    wanted = wanted || !idle_ || table.phase() != TableSync::Phase::kStopped;
    awaited = awaited || table.awaits_round(goal_);
  }
  if (!wanted) return false;
  const Clock::time_point due =
      std::max(backoff_.next(), awaited ? began_ + kSoonest : next_round_);
  if (tick.now < due) tick.wake_by(due);
  return tick.now >= due;
}

void Snapshots::end_tick(Tick& tick) {
  cost_ += tick.sealed_for;
  if (stage_ != Stage::kSealing || !gather(tick)) return;
  Announcement announcement = news();
  if (announcement.tables.empty() && !announcement.snapshot) return finish_round(tick);
  announcing_ = tick.start(action::Announce{std::move(announcement)}, context_.setup.owner());
  stage_ = Stage::kAnnouncing;
}

bool Snapshots::gather(Tick& tick) {
  standings_.clear();
  held_by_.clear();
  idle_ = true;
  for (const TableSync& table : histories_in(tables_)) {
    TableSync::Standing standing = table.standing(tick);
    if (standing.progress == Progress::kSealing) return false;
    if (standing.progress == Progress::kReloading) held_by_ = table.record().source_table.text();
    idle_ = idle_ && table.phase() == TableSync::Phase::kStopped;
    // One that has stopped may name a table that another has taken over.
    const auto [place, is_new] = standings_.try_emplace(table.record().target_id, standing);
    if (!is_new && table.phase() != TableSync::Phase::kStopped) place->second = standing;
  }
  return true;
}

// Where no row has changed, the snapshot that readers have is as good as the new one.
Announcement Snapshots::news() {
  Announcement announcement{context_.setup.owner(), ++revision_};
  AnnouncedSnapshot snapshot{goal_->time};
  for (const auto& [id, standing] : standings_) {
    if (std::exchange(announced_[id], standing.entry) != standing.entry) {
      announcement.tables.push_back(standing.entry);
      snapshot_.reset();
    }
    if (standing.progress == Progress::kSealed) snapshot.positions[id] = standing.position;
  }
  const bool same = snapshot_ && std::ranges::equal(std::views::keys(snapshot_->positions),
                                                    std::views::keys(snapshot.positions));
  if (held_by_.empty() && !same) announcement.snapshot = snapshot_ = std::move(snapshot);
  return announcement;
}

void Snapshots::take_announcement(Tick& tick) {
  try {
    announcing_.get();
  } catch (const Error& error) {
    const std::string note = fmt::format("the snapshot cannot be announced: {}", error.what());
    if (!backoff_.failing()) log_retry(context_.link->source, error, note);
    const Error noted = Error(error.fault(), note).as_premature(error.is_premature());
    for (TableSync& table : histories_in(tables_)) table.unannounced(noted);
    // It may have been stored all the same.
    announced_.clear();
    snapshot_.reset();
    idle_ = false;
    backoff_.failed(tick.now);
    stage_ = Stage::kResting;
    return;
  }
  backoff_.succeeded();
  finish_round(tick);
}

void Snapshots::finish_round(Tick& tick) {
  for (TableSync& table : histories_in(tables_)) {
    const auto standing = standings_.find(table.record().target_id);
    if (standing != standings_.end()) table.announced(standing->second, *goal_, held_by_);
  }
  // A round that is dear only once, as after a load, earns no long rest.
  const Clock::duration cost = std::min(std::exchange(last_cost_, cost_), cost_);
  cost_ = {};
  const auto rest = duration_cast<Clock::duration>(cost * (1 / context_.stream.snapshot_share - 1));
  next_round_ = began_ + std::chrono::seconds(1);
  if (rest > Clock::duration::zero()) {
    context_.rested_at->with([&](Clock::time_point& rested) {
      rested = std::max(rested, tick.now) + rest;
      next_round_ = std::max(next_round_, rested);
    });
  }
  stage_ = Stage::kResting;
  tick.wake_soon();
}

}  // namespace walferry
