#pragma once

#include <atomic>
#include <memory>
#include <optional>
#include <stop_token>
#include <thread>

#include "pipeline/services.h"
#include "pipeline/session.h"
#include "pipeline/slot_watch.h"
#include "pipeline/wait_tickets.h"
#include "plan/selection.h"
#include "status/source_monitor.h"
#include "stream/routes.h"

namespace walferry {

// Keeps one source going: runs a session, and another when that one fails.
class Source {
 public:
  // Only watches the slot, until `start`. Rings `ended` whenever `resting` may have become true.
  Source(SourceSetup setup, Services& services, std::shared_ptr<SourceMonitor> monitor,
         Bell& ended);
  // Stops, and waits for that.
  ~Source();
  Source(const Source&) = delete;
  Source& operator=(const Source&) = delete;

  // Does nothing the second time.
  void start(postgres::ConnectionPair connections);
  void stop();
  void join() { thread_.join(); }
  // It has ended, or waits for a person.
  [[nodiscard]] bool resting() const { return resting_; }
  [[nodiscard]] bool failed() const { return failed_; }
  [[nodiscard]] const SourceSetup& setup() const { return setup_; }
  [[nodiscard]] RouteTable& routes() { return routes_; }
  [[nodiscard]] const std::shared_ptr<SourceMonitor>& monitor() const { return monitor_; }
  [[nodiscard]] const WaitTickets& tickets() const { return tickets_; }

 private:
  struct Running {
    Clock::time_point began;
    std::stop_source abort;
  };

  void run(const std::stop_token& stop);
  // Each returns whether another session should follow.
  [[nodiscard]] bool run_session(const std::stop_token& stop);
  [[nodiscard]] bool after_gap(const Gap& gap, const std::stop_token& stop);
  [[nodiscard]] bool after_failure(const Error& error, const std::stop_token& stop);
  [[nodiscard]] bool ends_by_itself() const { return services_.once || !setup_.streams(); }

  const SourceSetup setup_;
  Services& services_;
  const std::shared_ptr<SourceMonitor> monitor_;
  Bell& ended_;
  // For the first session.
  postgres::ConnectionPair connections_;
  Guarded<Running> running_;
  std::optional<postgres::Commit> last_seen_;
  Session::Leftovers leftovers_;
  const WaitTickets tickets_{};
  // Empty between sessions.
  RouteTable routes_;
  Backoff backoff_{std::chrono::seconds(1)};
  // Whether the last session got its connections.
  bool connected_ = false;
  Clock::time_point failing_since_;
  std::string last_error_;
  std::atomic<bool> resting_{false};
  std::atomic<bool> failed_{false};
  std::optional<SlotWatch> slot_watch_;
  std::jthread thread_;
};

}  // namespace walferry
