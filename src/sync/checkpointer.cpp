#include "sync/checkpointer.h"

#include <algorithm>

#include "state/idle_position.h"
#include "state/state_format.h"

namespace walferry {
namespace {

// What nothing waits for, such as a load's progress, is stored no more often than this.
constexpr std::chrono::milliseconds kBetweenSaves{250};

// On multiples of the interval, so that all sources' checkpoints can share a write.
Clock::time_point next_multiple(Clock::time_point now, Clock::duration interval) {
  return Clock::time_point(((now.time_since_epoch() / interval) + 1) * interval);
}

// A write may be cut short. So the exclusions come first, or a table with a copy could be taken for
// a new one; and the checkpoint comes last, after the records that cover all that it passes over.
std::vector<StateEntry> encode(const std::string& slot, const TableSet::Changes& changes,
                               const std::optional<Requests>& requests,
                               const std::optional<Checkpoint>& checkpoint) {
  std::vector<StateEntry> entries;
  if (changes.exclusions) entries.push_back(encode_state(slot, *changes.exclusions));
  for (const TableRecord& table : changes.tables) entries.push_back(encode_state(slot, table));
  for (const TableKey& key : changes.erased) entries.push_back(erase_state(slot, key));
  if (requests) entries.push_back(encode_state(slot, *requests));
  if (checkpoint) entries.push_back(encode_state(slot, *checkpoint));
  return entries;
}

}  // namespace

Lsn Checkpointer::position() const {
  const std::optional<Checkpoint>& checkpoint = ties_.store.record().checkpoint;
  return checkpoint ? checkpoint->position.lsn : 0;
}

void Checkpointer::collect(SourceState state) {
  if (!is_ready(running_)) return;
  const SourceLink& link = *ties_.context.link;
  const auto now = Clock::now();
  if (const std::optional<Error> error = running_.get()) {
    if (last_ && begun_ >= *last_) throw Error(*error);
    const std::string message = fmt::format("cannot store progress: {}", error->what());
    if (!error->is_premature()) link.monitor->set_state(SourceState::kFailing, message);
    if (trouble_ && trouble_->premature != error->is_premature()) trouble_.reset();
    if (!trouble_) log_retry(link.source, *error, message);
    trouble_ = Trouble{error->fault(), message, trouble_ ? trouble_->since : now, now};
    trouble_->premature = error->is_premature();
    backoff_.failed(now);
    return;
  }
  ties_.tables.saved();
  ties_.requests.saved();
  ties_.store.record().checkpoint = saving_;
  succeeded_ = begun_;
  last_save_ = now;
  backoff_.succeeded();
  link.monitor->status.with([&](SourceStatus& status) { status.checkpoint = position(); });
  if (std::exchange(trouble_, std::nullopt)) {
    link.monitor->set_state(state);
    log::info("{}: storing progress again", link.source);
  }
}

void Checkpointer::save_if_due(Tick& tick, bool continuous, const postgres::Catalog* catalog) {
  const SourceLink& link = *ties_.context.link;
  const Lsn awaited = link.awaited_checkpoint;
  if (awaited != 0) tick.wake_soon();
  if (running_.valid() || tick.now < backoff_.next()) return;

  std::optional<Checkpoint> checkpoint = ties_.store.record().checkpoint;
  const bool streams = checkpoint && ties_.context.setup.streams();
  if (streams && catalog != nullptr) checkpoint->publication_version = catalog->publication.version;
  const bool changed = ties_.tables.dirty() || ties_.requests.dirty() ||
                       checkpoint != ties_.store.record().checkpoint;
  const bool checkpoint_due =
      tick.now >= next_checkpoint_ ||
      (awaited != 0 && link.acks->stored().lsn >= awaited && position() < awaited);
  const bool urgent = tick.wants_save || trouble_ || (last_ && begun_ < *last_);
  if (!checkpoint_due && !urgent && !(changed && tick.now >= last_save_ + kBetweenSaves)) {
    tick.wake_by(changed ? std::min(next_checkpoint_, last_save_ + kBetweenSaves)
                         : next_checkpoint_);
    return;
  }
  if (checkpoint_due) {
    next_checkpoint_ = next_multiple(tick.now, ties_.context.stream.checkpoint_interval);
  }
  if (streams && continuous) {
    checkpoint->position = link.acks->stored();
    checkpoint->unproven.reset();
  }
  if (streams) {
    checkpoint->read_horizon = link.read_horizon;
    checkpoint->mending = ties_.context.mending;
  }
  const bool routine = !changed && !urgent;
  if (routine && streams && pass_idly(tick, *checkpoint, catalog)) {
    return tick.wake_by(next_checkpoint_);
  }
  start(std::move(checkpoint), routine && ties_.several_sources);
}

bool Checkpointer::pass_idly(const Tick& tick, Checkpoint next, const postgres::Catalog* catalog) {
  const SourceLink& link = *ties_.context.link;
  const Checkpoint& stored = *ties_.store.record().checkpoint;
  const Lsn reached = std::exchange(next.position, stored.position).lsn;
  // The acks are asked after `reached` was, since a change may have come and gone within this tick.
  if (!tick.idle_since || succeeded_ == 0 || next != stored || link.awaited_checkpoint != 0 ||
      link.acks->needed_below() > position()) {
    return false;
  }
  // The publication of inserts is of no use until the slot has passed its making.
  if (catalog != nullptr && catalog->inserts.oid != stored.insert_publication) return false;
  const Lsn before = confirmable();
  idle_position_ = idle_position(position(), reached);
  // Where the log comes to rest after a flood, the server frees it only for the last few bytes.
  const std::uint64_t most = std::min(tick.most_held_wal, ties_.context.stream.max_held_wal);
  return confirmable() > before || link.monitor->status.with([&](const SourceStatus& status) {
    return !status.slot || status.slot->retained_bytes <= most;
  });
}

void Checkpointer::start(std::optional<Checkpoint> checkpoint, bool linger) {
  saving_ = checkpoint;
  ++begun_;
  // A term's first save outranks what an earlier process may yet write.
  if (succeeded_ != 0 && checkpoint == ties_.store.record().checkpoint) checkpoint.reset();
  std::optional<Requests> requests = ties_.requests.begin_save();
  if (!ties_.requests.dirty()) requests.reset();
  running_ = run_on_control_lane(ties_.executor, ties_.context.link->monitor->bell,
                                 [ties = ties_, changes = ties_.tables.begin_save(), requests,
                                  checkpoint, linger]() -> std::optional<Error> {
                                   auto entries = encode(ties.context.setup.slot(), changes,
                                                         requests, checkpoint);
                                   if (checkpoint) ties.source.secure(checkpoint->position.lsn);
                                   ties.source.require_lease();
                                   try {
                                     ReplyWatch::Request request(ties.context.writer.replies());
                                     if (entries.empty()) request.proves_nothing();
                                     ties.store.write(std::move(entries), linger);
                                     return std::nullopt;
                                   } catch (const Error& error) {
                                     return error;
                                   }
                                 });
}

bool Checkpointer::save_last() {
  if (!last_) last_ = begun_ + 1;
  return succeeded_ >= *last_;
}

}  // namespace walferry
