#pragma once

#include <chrono>
#include <cstdint>
#include <map>
#include <mutex>
#include <optional>

#include "model/version.h"
#include "postgres/replication/pgoutput.h"

namespace walferry {

// A place to resume from: the commits strictly below `lsn` are dealt with.
struct Position {
  Lsn lsn = 0;
  // The last of them that changed a published table.
  std::optional<postgres::Commit> last_commit;

  bool operator==(const Position&) const = default;
};

// Stands for changes that are received and not yet stored. Later ones have higher numbers.
using PendingAck = std::uint64_t;

// Knows how far the stream is stored. The stored position stays at the transaction of the oldest
// pending ack, so it never passes unfinished work or half a commit. Thread-safe.
class AckTracker {
 public:
  // Starts, or starts over, at a position that is stored.
  void reset(const Position& stored);

  void begin(const postgres::Commit& commit);
  // Within a transaction. `owner` only tells pending acks apart for `stored_for`.
  [[nodiscard]] PendingAck hold(const void* owner);
  void commit(Lsn end, bool changed_tables);
  // The server has sent every commit below `lsn`.
  void keepalive(Lsn lsn);
  void release(PendingAck hold);

  [[nodiscard]] Position received() const;
  // The last commit that changed a published table, though only part of it may have come.
  [[nodiscard]] std::optional<postgres::Commit> newest_commit() const;
  [[nodiscard]] Position stored() const;
  [[nodiscard]] Lsn stored_for(const void* owner) const;
  [[nodiscard]] std::optional<std::chrono::system_clock::time_point> oldest_unstored() const;

 private:
  struct Held {
    Position before;
    postgres::Commit commit;
    const void* owner = nullptr;
  };

  mutable std::mutex mutex_;
  Position received_;
  std::optional<postgres::Commit> open_;
  std::optional<postgres::Commit> newest_;
  std::map<PendingAck, Held> holds_;
  PendingAck next_ = 0;
};

}  // namespace walferry
