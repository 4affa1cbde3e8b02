#include "state/ack_tracker.h"

#include <algorithm>

namespace walferry {

void AckTracker::reset(const Position& stored) {
  const std::lock_guard lock(mutex_);
  received_ = stored;
  open_.reset();
  newest_ = stored.last_commit;
  holds_.clear();
}

void AckTracker::begin(const postgres::Commit& commit) {
  const std::lock_guard lock(mutex_);
  open_ = commit;
  received_.lsn = std::max(received_.lsn, commit.lsn);
}

PendingAck AckTracker::hold(const void* owner) {
  const std::lock_guard lock(mutex_);
  holds_.emplace_hint(holds_.end(), next_, Held{received_, open_.value(), owner});
  newest_ = open_;
  return next_++;
}

void AckTracker::commit(Lsn end, bool changed_tables) {
  const std::lock_guard lock(mutex_);
  if (changed_tables) received_.last_commit = newest_ = open_;
  received_.lsn = std::max(received_.lsn, end);
  open_.reset();
}

void AckTracker::keepalive(Lsn lsn) {
  const std::lock_guard lock(mutex_);
  // After a crash the slot is further back, and the server reports old positions for a while.
  if (!open_) received_.lsn = std::max(received_.lsn, lsn);
}

void AckTracker::release(PendingAck hold) {
  const std::lock_guard lock(mutex_);
  holds_.erase(hold);
}

Position AckTracker::received() const {
  const std::lock_guard lock(mutex_);
  return received_;
}

std::optional<postgres::Commit> AckTracker::newest_commit() const {
  const std::lock_guard lock(mutex_);
  return newest_;
}

Position AckTracker::stored() const {
  const std::lock_guard lock(mutex_);
  return holds_.empty() ? received_ : holds_.begin()->second.before;
}

Lsn AckTracker::stored_for(const void* owner) const {
  const std::lock_guard lock(mutex_);
  for (const auto& [hold, held] : holds_) {
    if (held.owner == owner) return held.before.lsn;
  }
  return received_.lsn;
}

std::optional<std::chrono::system_clock::time_point> AckTracker::oldest_unstored() const {
  const std::lock_guard lock(mutex_);
  if (!holds_.empty()) return holds_.begin()->second.commit.wall_time();
  if (open_) return open_->wall_time();
  return std::nullopt;
}

}  // namespace walferry
