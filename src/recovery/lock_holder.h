#pragma once

#include <memory>
#include <thread>

#include "base/guarded.h"
#include "postgres/client/connection.h"

namespace walferry {

// The connection whose advisory lock makes this the active process, until it streams. From then on
// wal_sender_timeout frees the lock from a process that is frozen or cut off. Before that only an
// idle timeout can, so a thread keeps the connection busy for as long as the process is alive.
class LockHolder {
 public:
  explicit LockHolder(std::unique_ptr<postgres::Connection> connection);

  template <typename Use>
  auto with(const Use& use) {
    return connection_.with([&](const auto& connection) { return use(*connection); });
  }
  // The caller must start to stream on it at once.
  [[nodiscard]] std::unique_ptr<postgres::Connection> release();

 private:
  void keep_busy(const std::stop_token& stop, std::chrono::milliseconds interval);

  Guarded<std::unique_ptr<postgres::Connection>> connection_;
  std::jthread thread_;
};

}  // namespace walferry
