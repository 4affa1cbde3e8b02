#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <map>
#include <mutex>
#include <optional>
#include <unordered_map>

#include "model/version.h"
#include "postgres/replication/pgoutput.h"

namespace walferry {

// A place to resume from: the commits strictly below `lsn` are dealt with.
struct Position {
  Lsn lsn = 0;
  // The last of them that changed a published table.
  std::optional<postgres::Commit> last_commit;
  // Unless 0, that is known only below here. An idle slot has passed the rest, where commits may
  // have changed tables that are published and not copied.
  Lsn idle_from = 0;

  bool operator==(const Position&) const = default;
};

// Stands for changes that are received and not yet stored. Later ones have higher numbers.
using PendingAck = std::uint64_t;

// Knows how far the stream is stored. The stored position stays at the transaction of the oldest
// pending ack, so it never passes unfinished work or half a commit. Thread-safe.
class AckTracker {
 public:
  // Starts, or starts over, at a position that is stored.
  void reset(const Position& stored) {
    const std::lock_guard lock(mutex_);
    received_ = stored;
    open_.reset();
    reading_at_.reset();
    newest_ = stored.last_commit;
    pending_.clear();
    needed_below_ = 0;
  }

  void begin(const postgres::Commit& commit) {
    const std::lock_guard lock(mutex_);
    open_ = commit;
    if (commit.lsn >= received_.lsn) reading_at_ = commit.wall_time();
    received_.lsn = std::max(received_.lsn, commit.lsn);
  }
  // Within a transaction. `owner` only tells pending acks apart for `stored_for`.
  [[nodiscard]] PendingAck add_pending(const void* owner) {
    const std::lock_guard lock(mutex_);
    pending_.emplace_hint(pending_.end(), next_, Pending{received_, open_.value(), owner});
    newest_ = open_;
    needed_below_ = open_->lsn + 1;
    return next_++;
  }
  void commit(Lsn end, bool changed_tables) {
    const std::lock_guard lock(mutex_);
    if (changed_tables) {
      received_.last_commit = newest_ = open_;
      received_.idle_from = 0;
    }
    received_.lsn = std::max(received_.lsn, end);
    open_.reset();
  }
  // The server has sent every commit below `lsn`.
  void keepalive(Lsn lsn) {
    const std::lock_guard lock(mutex_);
    // After a crash the slot is further back, and the server reports old positions for a while.
    if (!open_) received_.lsn = std::max(received_.lsn, lsn);
  }
  void release(PendingAck ack) {
    const std::lock_guard lock(mutex_);
    pending_.erase(ack);
  }
  // Readers have these changes from the overlay, though they are not stored yet.
  void mark_shown(PendingAck ack) {
    const std::lock_guard lock(mutex_);
    if (const auto found = pending_.find(ack); found != pending_.end()) found->second.shown = true;
  }

  [[nodiscard]] Position received() const {
    const std::lock_guard lock(mutex_);
    return received_;
  }
  // The last commit that changed a published table, though only part of it may have come.
  [[nodiscard]] std::optional<postgres::Commit> newest_commit() const {
    const std::lock_guard lock(mutex_);
    return newest_;
  }
  // No commit from here on has had a pending ack.
  [[nodiscard]] Lsn needed_below() const {
    const std::lock_guard lock(mutex_);
    return needed_below_;
  }
  [[nodiscard]] Position stored() const {
    const std::lock_guard lock(mutex_);
    return pending_.empty() ? received_ : pending_.begin()->second.before;
  }
  [[nodiscard]] Lsn stored_for(const void* owner) const {
    const std::lock_guard lock(mutex_);
    for (const auto& [ack, pending] : pending_) {
      if (pending.owner == owner) return pending.before.lsn;
    }
    return received_.lsn;
  }

  // How far the stream has come, and what readers lack of that.
  struct Backlog {
    Lsn received = 0;
    // The time of the last new commit that it has begun to bring.
    std::optional<std::chrono::system_clock::time_point> reading_at;
    // For each owner, the time of the oldest commit that readers lack.
    std::unordered_map<const void*, std::chrono::system_clock::time_point> oldest;
  };
  [[nodiscard]] Backlog backlog() const {
    const std::lock_guard lock(mutex_);
    Backlog backlog{received_.lsn, reading_at_, {}};
    for (const auto& [ack, pending] : pending_) {
      if (!pending.shown) backlog.oldest.try_emplace(pending.owner, pending.commit.wall_time());
    }
    return backlog;
  }

 private:
  struct Pending {
    Position before;
    postgres::Commit commit;
    const void* owner = nullptr;
    bool shown = false;
  };

  mutable std::mutex mutex_;
  Position received_;
  std::optional<postgres::Commit> open_;
  std::optional<postgres::Commit> newest_;
  std::optional<std::chrono::system_clock::time_point> reading_at_;
  std::map<PendingAck, Pending> pending_;
  PendingAck next_ = 0;
  Lsn needed_below_ = 0;
};

}  // namespace walferry
