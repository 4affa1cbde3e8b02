#include "sync/coordinator.h"

#include <algorithm>
#include <limits>
#include <utility>

namespace walferry {
namespace {

// An observation costs the source about a seventh of this for each table. So with many tables, a
// long run of them is spaced out, and more tables share each.
constexpr std::chrono::microseconds kSpacingPerTable{150};
// A look that is later than this counts as lag, since DDL goes unseen meanwhile.
constexpr std::chrono::seconds kLateLook{5};

// These also come when no table has changed.
bool is_routine(const Job& job) {
  return is_one_of<action::Open, action::Inspect, action::JoinViews, action::SumRows, action::Purge,
                   action::Announce, action::Expire>(job.action);
}

}  // namespace

Coordinator::Coordinator(Ties ties)
    : ties_(std::move(ties)),
      tables_(context_, ties_.store.record(), ties_.system),
      checkpointer_({context_, ties_.store, tables_, ties_.requests, *ties_.source,
                     *ties_.tools.executor, ties_.several_sources}) {
  const Checkpoint checkpoint = ties_.store.record().checkpoint.value_or(Checkpoint{});
  context_.link->acks->reset(checkpoint.position);
  context_.link->read_horizon = checkpoint.read_horizon;
  context_.mending = checkpoint.mending;
  context_.link->monitor->active_at = Clock::now();
}

Clock::time_point Coordinator::tick(bool continuous) {
  checkpointer_.collect(continuous ? SourceState::kRunning : SourceState::kConnecting);
  if (is_ready(observing_)) take_observation();
  Tick tick{seen_, asked_.number + 1, checkpointer_.position(),
            winding_down_ ? 0 : context_.tables_at_once, most_held_wal()};
  // The configuration may have come to exclude what a stored table has, so none moves before this.
  if (has_looked()) {
    take_inbox(tick);
    follow_waiters(tick);
    // A wait that follows a resync waits for that too.
    if (take_requests(tick) && continuous && wait_goal_) tick.wait_goal = &*wait_goal_;
    retry_edits(tick);
    note_idleness(tick);
    step_tables(tick, continuous);
    if (tick.copying != 0 || !std::ranges::all_of(tick.jobs, is_routine)) {
      context_.link->monitor->active_at = tick.now;
    }
    reconcile_due_ = reconcile_due_ || tick.select_again;
    start_jobs(std::move(tick.jobs), ties_.tools, ties_.source, context_.link->monitor);
    context_.mending =
        context_.mending && !std::ranges::all_of(tables_.all(), &TableSync::complete);
    checkpointer_.save_if_due(tick, continuous, catalog_.get());
  }
  context_.link->monitor->status.with([&](SourceStatus& status) {
    status.mending = context_.mending;
    status.idle = tick.idle_since.has_value();
  });
  observe_if_due(tick);
  return tick.next;
}

void Coordinator::follow_waiters(Tick& tick) {
  const auto [last_ticket, until] = context_.link->monitor->waiters.with(
      [](const Waiters& waiters) { return std::pair(waiters.last_ticket, waiters.until); });
  context_.awaited = tick.now < until && context_.setup.streams();
  if (!context_.awaited) {
    wait_goal_ = next_wait_goal_ = std::nullopt;
    wait_ticket_.reset();
    return;
  }
  if (!next_wait_goal_ && (!wait_goal_ || wait_goal_->ticket < last_ticket)) {
    next_wait_goal_ = WaitGoal{last_ticket, std::chrono::system_clock::now()};
  }
  const Observation* seen = next_wait_goal_ ? tick.ask(wait_ticket_, kPosition | kCounts) : nullptr;
  if (seen == nullptr) return;
  wait_goal_ = std::exchange(next_wait_goal_, std::nullopt);
  wait_goal_->position = seen->position;
  wait_goal_->catalog = seen->catalog;
  // Another ticket may have been taken meanwhile.
  tick.wake_soon();
}

void Coordinator::note_idleness(Tick& tick) {
  SourceMonitor& monitor = *context_.link->monitor;
  if (context_.once || context_.awaited || monitor.slot_is_awaited ||
      context_.link->acks->needed_below() > tick.checkpoint) {
    monitor.active_at = tick.now;
  }
  if (monitor.is_idle(context_.stream.idle_after)) tick.idle_since = monitor.active_at.load();
}

void Coordinator::step_tables(Tick& tick, bool continuous) {
  SourceMonitor& monitor = *context_.link->monitor;
  const WallTime now = std::chrono::system_clock::now();
  tick.backlog = context_.link->acks->backlog();
  const auto reach = monitor.timeline.with([&](LogTimeline& log) {
    return log.reach(tick.backlog.received, tick.backlog.reading_at, now);
  });
  if (reach && continuous) tick.read_until = std::min(reach->as_of, seen_.began);
  tick.looks_are_fresh = now - seen_.began < context_.stream.catalog_interval + kLateLook;

  snapshots_.begin_tick(tick);
  tables_.step(tick);
  snapshots_.end_tick(tick);

  if (continuous && !tick.readers_lack_changes) {
    const Lsn stored = std::min(context_.link->acks->stored().lsn, seen_.received);
    monitor.status.with([&](SourceStatus& status) { status.stored = stored; });
  }
  if (tick.wait_goal != nullptr) {
    monitor.waiters.with([&](Waiters& waiters) { waiters.looked_ticket = tick.wait_goal->ticket; });
  }
}

// A slot that the server or walferry gives up would cost every table a reload, not just one.
std::uint64_t Coordinator::most_held_wal() const {
  std::uint64_t most = std::numeric_limits<std::uint64_t>::max();
  if (const std::uint64_t limit = context_.setup.source.max_retained_wal; limit != 0) {
    most = std::min(most, limit / 2);
  }
  context_.link->monitor->status.with([&](const SourceStatus& status) {
    if (!status.slot || !status.slot->safe_wal_size) return;
    const auto spare = static_cast<std::uint64_t>(std::max(*status.slot->safe_wal_size, {}));
    most = std::min(most, (status.slot->bytes_behind + spare) / 2);
  });
  return most;
}

void Coordinator::observe_if_due(Tick& tick) {
  if (observing_.valid()) return;
  if (tick.questions == 0 && tick.now < next_look_ && !publisher_.has_untried()) {
    tick.wake_by(next_look_);
    return;
  }
  if (tick.now < observations_.next() && mismatches_.empty())
    return tick.wake_by(observations_.next());
  Inquiry inquiry{
      tick.questions | kLook,
      {},
      catalog_,
      catalog_ ? catalog_->publication.version : ties_.store.record().publication_version()};
  for (const auto& [mismatch, ticket] : mismatches_) inquiry.xids.push_back(mismatch.commit.xid);
  const WallTime now = std::chrono::system_clock::now();
  asked_ = {
      asked_.number + 1, inquiry.questions, {}, {}, now, now, context_.link->acks->received().lsn};
  if (context_.setup.streams() && (tick.now >= next_counts_ || (tick.questions & kCounts) != 0)) {
    next_counts_ = tick.now + (context_.stream.catalog_interval / 2);
    for (const TableSync& table : tables_.all()) table.add_watched(inquiry.counted);
  }
  asked_with_edits_ = publisher_.has_untried();
  observing_ = run_on_control_lane(
      *ties_.tools.executor, context_.link->monitor->bell,
      [&source = *ties_.source, inquiry, edits = publisher_.take_untried()] {
        return Observed{edits.empty() ? RefusedEdits{} : source.edit_publication(edits, false),
                        source.observe(inquiry)};
      });
}

void Coordinator::take_observation() {
  Observed observed = observing_.get();
  const SourceSetup& setup = context_.setup;
  next_look_ = Clock::now() + context_.stream.catalog_interval;
  const auto spacing = std::ssize(tables_.all()) * kSpacingPerTable;
  observations_.spend(Clock::now(), spacing, 8 * spacing);
  publisher_.answered(observed.refused, false);
  // First, as a name that is reused costs a reload only while an old layout may still arrive.
  for (TableSync& table : tables_.all()) table.forget_layouts(checkpointer_.position());

  if (reconcile_due_ || asked_with_edits_ || catalog_ != observed.observation.catalog) {
    catalog_ = observed.observation.catalog;
    if (setup.streams()) {
      if (catalog_->publication.oid != ties_.store.record().checkpoint->publication_oid) {
        throw Gap(Gap::Kind::kMissed,
                  fmt::format("the publication {} was dropped", setup.publication()));
      }
      require_all_row_changes(setup, catalog_->publication);
      const postgres::Oid inserts = ties_.store.record().checkpoint->insert_publication;
      if (inserts != 0 && inserts != catalog_->inserts.oid) {
        fail(Fault::kTransient, "the publication {} was dropped", setup.publications().inserts);
      }
    }
    const std::shared_ptr<const Selection> selection = tables_.select_from(*catalog_);
    if (setup.keeps_publication()) publisher_.plan(*catalog_, *selection);
    // Publishing a child changes its parent's shape again, so the tables are told once, afterwards.
    reconcile_due_ = publisher_.has_untried() && !asked_with_edits_;
    if (reconcile_due_) return;
    tables_.apply(selection, *catalog_, publisher_.failures());
  }
  seen_.number = asked_.number;
  seen_.questions = asked_.questions;
  seen_.began = asked_.began;
  seen_.received = asked_.received;
  seen_.observation = std::move(observed.observation);
  if ((seen_.questions & kPosition) != 0) {
    context_.link->monitor->timeline.with(
        [this](LogTimeline& log) { log.add(seen_.began, seen_.observation.position); });
  }
  if (!seen_.observation.counts) return;
  seen_.counts = seen_.observation.counts;
  seen_.counts_read_at = asked_.counts_read_at;
}

void Coordinator::take_inbox(Tick& tick) {
  for (const Truncation& truncation : ties_.inbox.truncations.exchange({})) {
    if (TableSync* table = tables_.with_channel(*truncation.channel)) {
      table->truncate(truncation.version, truncation.time);
    }
    context_.link->acks->release(truncation.ack);
  }
  for (SchemaMismatch& mismatch : ties_.inbox.mismatches.exchange({})) {
    mismatches_.emplace_back(std::move(mismatch), std::nullopt);
  }
  for (auto waiting = mismatches_.begin(); waiting != mismatches_.end();) {
    auto& [mismatch, ticket] = *waiting;
    if (!mismatch.reload && tick.ask(ticket, kLook) == nullptr) {
      ++waiting;
      continue;
    }
    TableSync* table = tables_.with_channel(*mismatch.channel);
    if (mismatch.reload && table != nullptr) table->mismatch(mismatch);
    mismatch.answered.set_value();
    waiting = mismatches_.erase(waiting);
  }
}

bool Coordinator::take_requests(Tick& tick) {
  Requests& requests = ties_.requests.take();
  const Requests done{.paused = requests.paused};
  if (requests == done) return true;
  if (!ties_.requests.claim()) {
    tick.wants_save = true;
    return false;
  }
  for (TableSync& table : tables_.all()) {
    if (requests.retypes(table.record().source_table)) table.retype();
    if (requests.resync_all || requests.resync_tables.contains(table.record().source_table)) {
      table.resync();
    }
  }
  requests = done;
  return true;
}

void Coordinator::retry_edits(Tick& tick) {
  if (is_ready(retrying_)) {
    publisher_.answered(retrying_.get(), true);
    reconcile_due_ = true;
  }
  const std::vector<PublicationEdit> edits = publisher_.take_retries(tick);
  if (edits.empty()) return;
  retrying_ = run_on_control_lane(
      *ties_.tools.executor, context_.link->monitor->bell,
      [&source = *ties_.source, edits] { return source.edit_publication(edits, true); });
}

bool Coordinator::admit_stream() {
  if (!has_looked()) return false;
  // A table that is not to be loaded needs its route before the first change goes by.
  for (const TableSync& table : tables_.all()) {
    if (!table.awaits_first_route()) continue;
    const std::optional<Trouble> trouble = table.trouble();
    if (!trouble) return false;
    if (trouble->fault == Fault::kTransient) {
      fail(Fault::kTransient, "the destination is not ready for the tables");
    }
  }
  return context_.streaming = true;
}

std::optional<bool> Coordinator::caught_up(Lsn goal, bool received) {
  const auto lasts = [this](const std::optional<Trouble>& trouble, bool patient) {
    return trouble && !trouble->premature &&
           trouble->latest - trouble->since > (patient ? context_.stream.timeout : kOncePatience);
  };
  if (lasts(checkpointer_.trouble(), true)) return false;
  if (is_premature(checkpointer_.trouble())) return std::nullopt;
  bool ready = received && has_looked() && reloads_in(ties_.store.record().requests).empty();
  bool stored = true;
  bool all_well = !tables_.has_refusals();
  for (const TableSync& table : tables_.all()) {
    const std::optional<Trouble> trouble = table.trouble();
    if (lasts(trouble, trouble && trouble->fault == Fault::kTransient)) {
      all_well = false;
      continue;
    }
    ready = ready && table.settled();
    stored = stored && (table.channel() == nullptr ||
                        context_.link->acks->stored_for(table.channel()) >= goal);
  }
  if (context_.link->hurry.exchange(ready) != ready) context_.writer.reconsider();
  if (!ready || !stored) {
    last_look_.reset();
    return std::nullopt;
  }
  // DDL that the stream does not tell of may have come just before the goal.
  if (!last_look_) last_look_ = asked_.number + 1;
  if (seen_.number < *last_look_) {
    next_look_ = {};
    return std::nullopt;
  }
  last_look_.reset();
  return all_well;
}

void Coordinator::wind_down() {
  winding_down_ = context_.link->hurry = true;
  for (TableSync& table : tables_.all()) table.wind_down();
  context_.writer.reconsider();
}

bool Coordinator::flushed() const {
  return std::ranges::all_of(tables_.all(), [this](const TableSync& table) {
    const std::optional<Trouble> trouble = table.trouble();
    if (table.channel() == nullptr || (trouble && trouble->is_its_own())) return true;
    const TableRecord& record = table.record();
    const bool ddl_left = record.altering_from || (record.unexposed && !record.loads_whole());
    const bool truncation_left =
        !record.truncations.empty() &&
        record.truncations.front().commit_lsn() < context_.link->acks->received().lsn;
    return table.channel()->buffered_bytes == 0 && !truncation_left && (record.stale || !ddl_left);
  });
}

}  // namespace walferry
