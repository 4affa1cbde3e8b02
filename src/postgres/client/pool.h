#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <memory>
#include <mutex>
#include <vector>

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
  void try_to_open(std::size_t count);
  void close_idle();
  [[nodiscard]] const Endpoint& endpoint() const { return endpoint_; }

 private:
  struct Idle {
    std::unique_ptr<Connection> connection;
    std::chrono::steady_clock::time_point since;
  };

  std::unique_ptr<Connection> take();
  // Null if there is none, and a new one may be tried.
  std::unique_ptr<Connection> take_idle();
  void put_back(std::unique_ptr<Connection> connection);

  const Endpoint endpoint_;
  std::atomic<bool> used_{false};
  std::mutex mutex_;
  std::condition_variable_any returned_;
  std::vector<Idle> idle_;
  // Each refusal costs the server a process and a line in its log, so none is risked before this.
  std::chrono::steady_clock::time_point full_until_;
};

}  // namespace walferry::postgres
