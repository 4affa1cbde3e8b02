#pragma once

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
  // Opens one more for later, if the server allows.
  void try_to_add();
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
  std::mutex mutex_;
  std::vector<Idle> idle_;
};

}  // namespace walferry::postgres
