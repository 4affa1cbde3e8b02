#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>
#include <stop_token>

#include "recovery/lock_holder.h"
#include "pipeline/replica_set.h"
#include "stream/streamer.h"

namespace walferry {

// One stretch of being a source's active process, from the stored state to a stop or a lost
// connection. Only the last commit seen and unstored orders are carried into the next, so
// reconnecting and starting after a crash are the same thing. `run` is the source's control thread.
class Session {
 public:
  enum class End : std::uint8_t { kAgain, kStopped, kCaughtUp, kFellShort };

  struct Ties {
    Services& services;
    const SourceSetup& setup;
    std::shared_ptr<SourceMonitor> monitor;
    // Asks for a flush and a clean end.
    std::stop_token stop;
    // Breaks the session's connections.
    std::stop_source abort;
    std::optional<postgres::Commit>& last_seen;
  };

  Session(Ties ties, postgres::ConnectionPair open);
  ~Session();
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;

  // Throws Error if the source fails, and Gap where a person must decide.
  [[nodiscard]] End run();

 private:
  [[nodiscard]] bool become_active();
  [[nodiscard]] bool holds_lock();
  // Throws, and breaks the session's connections, if another process may be the active one.
  void require_lock();
  [[nodiscard]] bool wait_while_paused();
  void connect_loaders();
  void start();
  [[nodiscard]] End follow();
  void work_a_turn(bool may_load);
  void take_orders();
  [[nodiscard]] bool requests_changed();
  void requests_stored();
  void take_news();
  void save_if_due();
  void save(bool linger);
  [[nodiscard]] std::optional<End> end_of_once();
  [[nodiscard]] bool flushed() const;
  void wind_down();

  Ties ties_;
  const std::string slot_;
  const std::shared_ptr<SourceLink> link_;
  const std::unique_ptr<postgres::Connection> source_;
  // Holds the lock, until the streamer takes it over.
  LockHolder holder_;
  int holder_pid_ = 0;
  std::optional<StateStore> store_;
  Requests stored_requests_;
  // They go back to the monitor if the session ends first.
  ControlRequest unstored_orders_;

  RouteTable routes_;
  Inbox inbox_;
  Context context_;
  std::optional<ReplicaSet> replicas_;
  std::unique_ptr<Streamer> streamer_;

  // With --once, where the log was at the start.
  Lsn goal_ = 0;
  // The stream has proved to continue from the checkpoint, or there is none.
  bool running_ = false;
  bool again_soon_ = false;
  Clock::time_point looked_at_;
  Clock::time_point next_look_;
  Clock::time_point next_checkpoint_;
  Clock::time_point last_save_;
  Backoff save_backoff_{std::chrono::seconds(1)};
  Clock::time_point saves_failing_since_;
};

}  // namespace walferry
