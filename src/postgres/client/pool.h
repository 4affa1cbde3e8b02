#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <memory>
#include <mutex>
#include <vector>

#include "base/error.h"
#include "base/log.h"
#include "base/timing.h"
#include "postgres/client/connection.h"

namespace walferry::postgres {

// Connections for reading tables, opened when needed and closed when not. Where the role, the
// database or the server allows no more, threads take turns on those that it has. Thread-safe.
class Pool {
 public:
  explicit Pool(Endpoint endpoint) : endpoint_(std::move(endpoint)) {}

  // Calls `work` with a connection, and gives what it gives.
  auto use(const auto& work) {
    used_ = true;
    const auto give_back = [this](Connection* used) {
      put_back(std::unique_ptr<Connection>(used));
    };
    const std::unique_ptr<Connection, decltype(give_back)> connection(take().release(), give_back);
    return work(*connection);
  }
  // Opens up to `count` for later, as far as the server allows, and no more once one is in use.
  void try_to_open(std::size_t count) {
    try {
      for (; count > 0 && !used_; --count) put_back(std::make_unique<Connection>(endpoint_));
    } catch (const Error& error) {
      log::debug("{}", error.what());
    }
  }

  void close_idle() {
    const auto oldest = Clock::now() - std::chrono::seconds(2);
    const std::lock_guard lock(mutex_);
    std::erase_if(idle_, [&](const Idle& idle) { return idle.since < oldest; });
  }
  [[nodiscard]] const Endpoint& endpoint() const { return endpoint_; }

 private:
  struct Idle {
    std::unique_ptr<Connection> connection;
    Clock::time_point since;
  };

  std::unique_ptr<Connection> take() {
    const auto deadline = Clock::now() + endpoint_.timeout;
    while (true) {
      if (std::unique_ptr<Connection> idle = take_idle()) return idle;
      try {
        return std::make_unique<Connection>(endpoint_);
      } catch (const Refused& refused) {
        const auto now = Clock::now();
        if (refused.code() != sqlstate::kTooManyConnections || now > deadline ||
            endpoint_.abort.stop_requested()) {
          throw;
        }
        const std::lock_guard lock(mutex_);
        full_until_ = now + std::chrono::seconds(1);
      }
    }
  }

  // Null if there is none, and a new one may be tried.
  std::unique_ptr<Connection> take_idle() {
    std::unique_lock lock(mutex_);
    const auto limit = full_until_;
    if (!returned_.wait_until(lock, endpoint_.abort, limit, [&] { return !idle_.empty(); })) {
      return nullptr;
    }
    std::unique_ptr<Connection> connection = std::move(idle_.back().connection);
    idle_.pop_back();
    return connection;
  }

  void put_back(std::unique_ptr<Connection> connection) {
    if (connection->broken() || connection->in_transaction()) return;
    const std::lock_guard lock(mutex_);
    idle_.push_back({std::move(connection), Clock::now()});
    returned_.notify_one();
  }

  const Endpoint endpoint_;
  std::atomic<bool> used_{false};
  std::mutex mutex_;
  std::condition_variable_any returned_;
  std::vector<Idle> idle_;
  // Each refusal costs the server a process and a line in its log, so none is risked before this.
  Clock::time_point full_until_;
};

}  // namespace walferry::postgres
