#pragma once

#include <cstdint>
#include <future>
#include <mutex>
#include <utility>

#include "base/timing.h"
#include "bigquery/client/rest.h"

namespace walferry::bigquery {

// For a small table that is written all day and must be read as it is now. Google promises to apply
// a table's changes only while it has max_staleness. Otherwise they may pile up, and each query is
// billed for them all. So a table that has gone a day without gets the least max_staleness there
// is, until they have been applied. Thread-safe.
class Compaction {
 public:
  Compaction(TableName table, Rest& rest) : table_(std::move(table)), rest_(rest) {}

  // After a write to a table of this StoredTable::created_at. Neither waits nor fails.
  void tend(std::uint64_t created_at);
  // Before a query, which then shows all that was written before this call.
  void await_writes(const StoredTable& stored);

 private:
  // Gives whether changes are still to be applied.
  bool look();

  const TableName table_;
  Rest& rest_;
  std::mutex mutex_;
  Clock::time_point looked_at_;
  bool behind_ = false;
  // Last, since its end waits for a thread that uses the others.
  std::future<bool> looking_;
};

}  // namespace walferry::bigquery
