#pragma once

#include <memory>
#include <thread>

#include "base/error.h"
#include "base/guarded.h"
#include "base/log.h"
#include "base/timing.h"
#include "postgres/client/connection.h"

namespace walferry {

// The connection whose advisory lock makes this the active process, until it streams. From then on
// wal_sender_timeout frees the lock from a process that is frozen or cut off. Before that only an
// idle timeout can, so a thread keeps the connection busy for as long as the process is alive.
class LockHolder {
 public:
  explicit LockHolder(std::unique_ptr<postgres::Connection> connection) {
    const auto timeout = connection->endpoint().timeout;
    connection->query(fmt::format("SET idle_session_timeout = {}", timeout.count()));
    connection_.exchange(std::move(connection));
    thread_ = std::jthread(
        [this, timeout](const std::stop_token& stop) { keep_busy(stop, timeout / 4); });
  }

  auto with(const auto& use) {
    return connection_.with([&](const auto& connection) { return use(*connection); });
  }
  // The caller must start to stream on it at once.
  [[nodiscard]] std::unique_ptr<postgres::Connection> release() {
    thread_ = {};
    return connection_.exchange(nullptr);
  }

 private:
  void keep_busy(const std::stop_token& stop, std::chrono::milliseconds interval) {
    Bell bell;
    const std::stop_callback wake(stop, [&] { bell.ring(); });
    try {
      for (bell.wait_for(interval); !stop.stop_requested(); bell.wait_for(interval)) {
        with([](postgres::Connection& connection) { connection.query("SELECT"); });
      }
    } catch (const Error& error) {
      // The session finds out when it next uses the connection, or looks for its lock.
      log::debug("{}", error.what());
    }
  }

  Guarded<std::unique_ptr<postgres::Connection>> connection_;
  std::jthread thread_;
};

}  // namespace walferry
