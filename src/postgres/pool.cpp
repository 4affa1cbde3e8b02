#include "postgres/pool.h"

#include "base/error.h"
#include "base/log.h"

namespace walferry::postgres {

void Pool::use(const std::function<void(Connection&)>& work) {
  used_ = true;
  std::unique_ptr<Connection> connection = take();
  try {
    work(*connection);
  } catch (...) {
    put_back(std::move(connection));
    throw;
  }
  put_back(std::move(connection));
}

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
  {
    const std::lock_guard lock(mutex_);
    if (!idle_.empty()) {
      std::unique_ptr<Connection> connection = std::move(idle_.back().connection);
      idle_.pop_back();
      return connection;
    }
  }
  return std::make_unique<Connection>(endpoint_);
}

void Pool::put_back(std::unique_ptr<Connection> connection) {
  if (connection->broken() || connection->in_transaction()) return;
  const std::lock_guard lock(mutex_);
  idle_.push_back({std::move(connection), std::chrono::steady_clock::now()});
}

}  // namespace walferry::postgres
