#pragma once

#include <future>
#include <optional>

#include "state/record.h"
#include "pipeline/turn.h"

namespace walferry {

// Removes from one table what readers no longer need: rows below the floor, old delete markers, and
// the overlay's rows that have been written. All can be slow, so they run beside the control
// thread.
class Upkeep {
 public:
  explicit Upkeep(Context& context) : context_(context) {}

  // Returns whether the rows below `floor` are gone. Throws what the last try failed with.
  [[nodiscard]] bool sweep(const TargetPtr& target, Version floor);
  // Nothing below `horizon` can be sent again.
  void purge_if_due(const TargetPtr& target, Version horizon, Clock::time_point now);

  void trim_if_due(const std::shared_ptr<TableChannel>& channel, const TargetPtr& target,
                   const TableRecord& state, Clock::time_point now);

 private:
  Context& context_;
  std::future<void> sweep_;
  Version sweeping_;
  std::future<void> purge_;
  Clock::time_point last_purge_;
  std::future<void> trim_;
  Clock::time_point next_trim_;
};

}  // namespace walferry
