#pragma once

#include <atomic>
#include <chrono>
#include <functional>
#include <memory>
#include <mutex>
#include <vector>

#include "postgres/connection.h"

namespace walferry::postgres {

// Connections for reading tables, opened when needed and closed when not. Thread-safe.
class Pool {
 public:
  explicit Pool(Endpoint endpoint) : endpoint_(std::move(endpoint)) {}

  void use(const std::function<void(Connection&)>& work);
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
  void put_back(std::unique_ptr<Connection> connection);

  const Endpoint endpoint_;
  std::atomic<bool> used_{false};
  std::mutex mutex_;
  std::vector<Idle> idle_;
};

}  // namespace walferry::postgres
