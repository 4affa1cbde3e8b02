#pragma once

#include <future>

#include "sync/routed_channel.h"

namespace walferry {

// Removes from one table what readers no longer need: rows below the floor, old delete markers, and
// the overlay's rows that have been written. All can be slow, and no DDL waits for them. No I/O.
class TableGc {
 public:
  // Returns whether the rows below `floor` are gone. Throws what the last try failed with.
  [[nodiscard]] bool sweep(Tick& tick, const TargetPtr& target, Version floor);
  // There is more to remove than a sweep that is under way knows of.
  void sweep_again() { sweep_outdated_ = true; }
  // Nothing below `horizon` can be sent again.
  void purge(Tick& tick, const TargetPtr& target, Version horizon, std::chrono::seconds age);
  void trim(Tick& tick, const RoutedChannel& channel, const TargetPtr& target,
            const TableRecord& record);

 private:
  std::future<Outcome> sweep_;
  bool sweep_outdated_ = false;
  std::future<Outcome> purge_;
  Clock::time_point next_purge_;
  std::future<Outcome> trim_;
  Version trimming_below_;
  Clock::time_point next_trim_;
};

}  // namespace walferry
