#pragma once

#include <functional>
#include <thread>

#include "pipeline/slot_loss_estimator.h"
#include "plan/selection.h"
#include "postgres/replication/slot.h"
#include "status/source_monitor.h"

namespace walferry {

// Watches a source's slot, and guards the source against harm, on a connection and a thread of its
// own. They keep working when the stream and the destination are stuck.
class SlotWatch {
 public:
  // `break_session` closes the connections of a session that began before the given time.
  SlotWatch(const SourceSetup& setup, const StreamConfig& stream, SourceMonitor& monitor,
            std::function<void(Clock::time_point)> break_session);

 private:
  void run(const std::stop_token& stop);
  void look(postgres::Connection& connection);
  // Whether the process that reads the slot is idle, be it this one or another.
  [[nodiscard]] bool is_idle(postgres::Connection& connection, const SlotStatus& slot);
  void look_for_waiters(postgres::Connection& connection);
  void guard_commits(postgres::Connection& connection);
  // Takes until the next look at the slot is due, or `bell` is rung for a stop.
  void guard_keys(postgres::Connection& connection, Bell& bell);
  // Returns false if a table's lock is still taken.
  [[nodiscard]] bool unpublish_keyless(postgres::Connection& connection);
  void give_up_slot(postgres::Connection& connection, std::uint64_t retained);

  const SourceSetup& setup_;
  const std::chrono::milliseconds timeout_;
  // A reader that keeps up confirms a commit within this.
  const Clock::duration patience_;
  SourceMonitor& monitor_;
  const std::function<void(Clock::time_point)> break_session_;
  SlotLossEstimator loss_estimator_{patience_};
  Lsn confirmed_ = 0;
  // As the present connection has it.
  bool shows_idle_ = false;
  // When the slot was last seen to move, or to have no need to.
  Clock::time_point moved_at_ = Clock::now();
  Clock::time_point waiters_from_;
  Clock::time_point guard_from_;
  std::jthread thread_;
};

}  // namespace walferry
