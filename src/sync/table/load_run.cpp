#include "sync/table/load_run.h"

#include <utility>

#include "base/log.h"
#include "load/table_load.h"
#include "plan/kept_rows.h"

namespace walferry {

using std::chrono::milliseconds;

bool spares_kept_rows(const TableRecord& record, const DesiredTable& desired) {
  return record.load->reload && keeps_of(record, desired).any();
}

LoadRun::LoadRun(const Context& context, bool resumed) : context_(context), resumed_(resumed) {
  if (!resumed) checksum_ = 0;
}

void LoadRun::interrupt() {
  if (attempt_) attempt_->cancel();
}

void LoadRun::step(Tick& tick, const Table& table) {
  const LoadState& load = *table.record.load;
  if (stage_ == Stage::kCopying) stage_ = follow_attempt(table);
  if (reading_ && !load.looked_since_snapshot && stage_ == Stage::kCopying) {
    table.record.load->looked_since_snapshot = tick.ask(snapshot_ticket_, kLook) != nullptr;
  }
  if (stage_ == Stage::kAwaitingWriters) stage_ = await_writers(tick, table);
  if (stage_ == Stage::kLooking) stage_ = look(tick, table);
  if (stage_ == Stage::kQueued) stage_ = start_attempt(tick, table);
  if (stage_ == Stage::kCatchingUp && table.channel.has_stored(tick, catch_up_to_)) {
    stage_ = Stage::kCarrying;
  }
  if (stage_ == Stage::kCarrying) stage_ = carry(tick, table);
  if (stage_ == Stage::kClearing) stage_ = clear(tick, table);
  if (stage_ == Stage::kSettling) stage_ = settle(tick, table);
}

bool LoadRun::writers_have_ended(const Observation& seen, const TableRecord& record) {
  if (seen.open_transactions) {
    if (!awaited_below_) awaited_below_ = seen.open_transactions->next;
    return seen.open_transactions->oldest_open >= *awaited_below_;
  }
  const LoadState& load = *record.load;
  std::set<std::string> open;
  for (const auto& [table, writers] : seen.writers) {
    // The keys of a leaf that is gone may be looked for in any other.
    if (table == record.shape.oid || std::ranges::count(load.leaves, table) != 0 ||
        (!load.lost.empty() && record.shape.leaves.contains(table))) {
      open.insert(writers.begin(), writers.end());
    }
  }
  if (!awaited_) awaited_ = open;
  std::erase_if(*awaited_, [&](const std::string& name) { return !open.contains(name); });
  return awaited_->empty();
}

LoadRun::Stage LoadRun::await_writers(Tick& tick, const Table& table) {
  const LoadState& load = *table.record.load;
  // A cut takes a snapshot, even of a table that has no leaf.
  copied_ = load.leaves.empty() && !table.record.awaits_cut();
  const Stage next = copied_ ? Stage::kLooking : Stage::kQueued;
  if (load.extents || !has_stream(table.record)) return next;
  if (tick.now >= next_question_) {
    const Observation* seen = tick.ask(ticket_, kWriters);
    if (seen == nullptr) return stage_;
    if (writers_have_ended(*seen, table.record)) return next;

    const Clock::duration waited = tick.now - began_;
    next_question_ =
        tick.now + std::clamp<Clock::duration>(waited / 4, milliseconds(10), milliseconds(500));
    if (waited > std::chrono::seconds(2) && !std::exchange(told_of_wait_, true)) {
      log::info("{}: the load waits for open or prepared transactions {}",
                table.channel.get()->label(),
                seen->open_transactions ? "on the primary" : "that write to it; see pg_locks");
    }
  }
  tick.wake_by(next_question_);
  return stage_;
}

LoadRun::Stage LoadRun::start_attempt(Tick& tick, const Table& table) {
  if (tick.copying >= tick.load_slots) return stage_;
  ++tick.copying;
  postgres::CopyRequest request = copy_request(table.desired, *table.target, context_.stream);
  request.version = table.record.load->version;
  attempt_ = std::make_shared<TableLoad>(table.channel.get(), table.target, std::move(request),
                                         *table.record.load, !context_.can_resume(table.record));
  tick.start(action::Copy{attempt_});
  return Stage::kCopying;
}

LoadRun::Stage LoadRun::follow_attempt(const Table& table) {
  const TableLoad::Progress progress = attempt_->progress();
  table.channel.get()->monitor.get()->with([&](TableStatus& status) {
    status.pages_done = progress.pages_done;
    status.pages_total = progress.pages_total;
    status.load_rows = rows_that_count_ + progress.rows;
  });
  const bool resumable = context_.can_resume(table.record);
  LoadState& load = *table.record.load;
  reading_ = progress.reading;
  if (reading_ && table.record.awaits_cut()) {
    table.record.cuts.push_back({load.version, reading_->snapshot});
    table.cut();
  }
  const bool outdated = progress.ended && !progress.outdated.empty();
  if (resumable && (progress.state.done != load.done || outdated)) {
    load = progress.state;
    table.progressed();
  }
  if (!progress.ended) return stage_;

  attempt_.reset();
  rows_ += progress.rows;
  busy_ += progress.busy;
  copied_ = progress.complete;
  const bool all_at_once = copied_ && (checksum_ || !resumable);
  checksum_ = all_at_once ? std::optional(progress.checksum) : std::nullopt;
  // With no key, the next snapshot's rows would not replace even those of a write that failed.
  const bool has_written = progress.rows > 0 || (reading_ && table.record.spec.keyless());
  const bool spoiled = !resumable && !copied_ && (outdated || has_written);
  stage_ = spoiled ? Stage::kSpoiled : Stage::kLooking;
  rows_that_count_ += progress.rows;
  if (resumable && outdated) {
    const auto ranges_done = [&] { return load.done.all_below + load.done.others.size(); };
    const std::uint64_t before = std::max<std::uint64_t>(ranges_done(), 1);
    for (const postgres::Oid leaf : progress.outdated) load.forget_extent(leaf);
    rows_that_count_ = rows_that_count_ * ranges_done() / before;
  }
  if (progress.failure) throw Error(*progress.failure);
  return stage_;
}

LoadRun::Stage LoadRun::look(Tick& tick, const Table& table) {
  const TableRecord& record = table.record;
  const LoadState& load = *record.load;
  // First, so that the changes which go without the previous version are among those awaited.
  if (copied_ && record.unloaded_leaves.empty()) table.channel.settle();
  // Nobody misses a row of a first load that comes a moment later, unless they wait for it. And an
  // InsertSum would.
  const bool catches_up = copied_ && has_stream(record) &&
                          (load.reload || !load.whole || context_.once || context_.awaited ||
                           record.spec.keyless() || record.spec.history != 0);
  const Observation* seen = tick.ask(ticket_, catches_up ? kPosition : kLook);
  if (seen == nullptr) return stage_;
  if (catches_up) catch_up_to_ = seen->position;
  return copied_ ? Stage::kCatchingUp : Stage::kQueued;
}

LoadRun::Stage LoadRun::carry(Tick& tick, const Table& table) {
  const bool spares = spares_kept_rows(table.record, table.desired);
  if (!spares && table.record.load->whole) return Stage::kSettling;
  if (!spares || !table.record.is_staged() || (is_ready(outcome_) && !outcome_.get().interrupted)) {
    // Until then, a query of the copy may not show the rows that are to be found.
    clear_from_ = tick.now + std::chrono::seconds(table.record.spec.max_staleness_seconds);
    return Stage::kClearing;
  }
  if (!outcome_.valid()) {
    outcome_ =
        tick.start(action::Carry{table.channel.get(), table.target, CarriedRows(table.record)});
  }
  return stage_;
}

LoadRun::Stage LoadRun::clear(Tick& tick, const Table& table) {
  if (tick.now < clear_from_) return stage_;
  if (is_ready(outcome_)) {
    // A try that fails does not say what it has written.
    const bool had_marked = std::exchange(has_marked_, true);
    const Outcome outcome = outcome_.get();
    has_marked_ = had_marked || outcome.interrupted || outcome.vanished != 0;
    if (!outcome.interrupted) return Stage::kSettling;
  }
  if (!outcome_.valid()) {
    outcome_ = tick.start(action::DeleteVanished{table.channel.get(), table.target,
                                                 VanishedRows(table.record, table.desired)});
  }
  return stage_;
}

LoadRun::Stage LoadRun::settle(Tick& tick, const Table& table) {
  const LoadState& load = *table.record.load;
  const bool changed = load.whole || rows_ != 0 || resumed_ || has_marked_ ||
                       (!load.leaves.empty() && table.channel.get()->unsettled.get().asked_source);
  if (table.record.spec.history == 0 || !changed) return Stage::kDone;
  const HistoryRecord& history = table.record.history;
  // All was read below the position that the stream has passed. With no change on the way there,
  // the rows are those of the load's own position.
  if (!resumed_ && table.channel.get()->last_commit < load.version.commit_lsn() &&
      (history.endings.empty() || history.endings.back().version < load.version)) {
    baseline_ = {load.version.commit, load.version.commit + 1, load.time, load.whole};
    return Stage::kDone;
  }
  const Observation* seen = tick.ask(ticket_, kPosition | kTime);
  if (seen == nullptr) return stage_;
  baseline_ = {
      load.version.commit,
      std::max(load.version.commit + 1, Version::at(table.record.epoch, seen->position).commit),
      seen->after_position, load.whole};
  return Stage::kDone;
}

}  // namespace walferry
