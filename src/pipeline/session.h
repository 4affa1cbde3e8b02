#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>
#include <vector>

#include "pipeline/services.h"
#include "recovery/lock_holder.h"
#include "stream/streamer.h"
#include "sync/coordinator.h"

namespace walferry {

// One stretch of being a source's active process, from the stored state to a stop or a lost
// connection. Only the last commit seen and unstored requests bear on what the next one writes, so
// reconnecting and starting after a crash are the same thing. `run` is the source's control thread.
class Session {
 public:
  enum class End : std::uint8_t { kAgain, kStopped, kCaughtUp, kFellShort };

  // What earlier sessions may have left at work.
  struct Leftovers {
    // The server process that held the lock, and when its server had started.
    int holder_pid = 0;
    std::string server_start;
    // Writes may still be under way in these.
    std::vector<std::weak_ptr<TableChannel>> channels;
  };

  struct Ties {
    Services& services;
    const SourceSetup& setup;
    std::shared_ptr<SourceMonitor> monitor;
    // Asks for a flush and a clean end.
    std::stop_token stop;
    // Breaks the session's connections.
    std::stop_source abort;
    RouteTable& routes;
    std::optional<postgres::Commit>& last_seen;
    Leftovers& leftovers;
  };

  Session(Ties ties, postgres::ConnectionPair open);
  ~Session();
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;

  // Throws Error if the source fails, and Gap where a person must decide.
  [[nodiscard]] End run();

 private:
  class Lanes;

  [[nodiscard]] bool become_active();
  void stand_by();
  [[nodiscard]] bool wait_while_paused();
  [[nodiscard]] bool earlier_writes_have_ended();
  void start();
  [[nodiscard]] End follow();
  [[nodiscard]] std::optional<End> reason_to_end();
  void wind_down(bool flushed);
  // Gives when the next is due.
  Clock::time_point tick();
  // The stream has proved to continue from the checkpoint, or there is none.
  [[nodiscard]] bool continuous() const;

  Ties ties_;
  const std::string slot_;
  const std::shared_ptr<SourceLink> link_;
  // Until the coordinator takes it over.
  std::unique_ptr<postgres::Connection> control_;
  // Holds the lock, until the streamer takes it over.
  LockHolder holder_;
  int holder_pid_ = 0;
  const std::shared_ptr<Lanes> lanes_;

  std::optional<StateStore> store_;
  std::optional<RequestKeeper> requests_;
  Inbox inbox_;
  std::optional<Coordinator> coordinator_;
  // From the resumption, until the stream starts.
  std::optional<Streamer::Start> stream_start_;
  std::unique_ptr<Streamer> streamer_;
  // With --once, where the log was at the start.
  Lsn goal_ = 0;
};

}  // namespace walferry
