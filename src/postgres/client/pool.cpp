#include "postgres/client/pool.h"

#include "base/error.h"
#include "base/log.h"

namespace walferry::postgres {

void Pool::try_to_open(std::size_t count) {
  try {
    for (; count > 0 && !used_; --count) put_back(std::make_unique<Connection>(endpoint_));
  } catch (const Error& error) {
    log::debug("{}", error.what());
  }
}

void Pool::close_idle() {
  const auto oldest = std::chrono::steady_clock::now() - std::chrono::seconds(2);
  const std::lock_guard lock(mutex_);
  std::erase_if(idle_, [&](const Idle& idle) { return idle.since < oldest; });
}

std::unique_ptr<Connection> Pool::take() {
  const auto deadline = std::chrono::steady_clock::now() + endpoint_.timeout;
  while (true) {
    if (std::unique_ptr<Connection> idle = take_idle()) return idle;
    try {
      return std::make_unique<Connection>(endpoint_);
    } catch (const Refused& refused) {
      const auto now = std::chrono::steady_clock::now();
      if (refused.code() != sqlstate::kTooManyConnections || now > deadline ||
          endpoint_.abort.stop_requested()) {
        throw;
      }
      const std::lock_guard lock(mutex_);
      full_until_ = now + std::chrono::seconds(1);
    }
  }
}

std::unique_ptr<Connection> Pool::take_idle() {
  std::unique_lock lock(mutex_);
  const auto limit = full_until_;
  if (!returned_.wait_until(lock, endpoint_.abort, limit, [&] { return !idle_.empty(); })) {
    return nullptr;
  }
  std::unique_ptr<Connection> connection = std::move(idle_.back().connection);
  idle_.pop_back();
  return connection;
}

void Pool::put_back(std::unique_ptr<Connection> connection) {
  if (connection->broken() || connection->in_transaction()) return;
  const std::lock_guard lock(mutex_);
  idle_.push_back({std::move(connection), std::chrono::steady_clock::now()});
  returned_.notify_one();
}

}  // namespace walferry::postgres
