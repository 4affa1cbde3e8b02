#include "pipeline/lock_holder.h"

#include "base/error.h"
#include "base/log.h"
#include "base/timing.h"

namespace walferry {

LockHolder::LockHolder(const postgres::Endpoint& endpoint, postgres::Connection::Purpose purpose)
    : connection_(std::make_unique<postgres::Connection>(endpoint, purpose)) {
  with([&](postgres::Connection& connection) {
    connection.query(fmt::format("SET idle_session_timeout = {}", endpoint.timeout.count()));
  });
  thread_ = std::jthread([this, interval = endpoint.timeout / 4](const std::stop_token& stop) {
    keep_busy(stop, interval);
  });
}

std::unique_ptr<postgres::Connection> LockHolder::release() {
  thread_ = {};
  return connection_.exchange(nullptr);
}

void LockHolder::keep_busy(const std::stop_token& stop, std::chrono::milliseconds interval) {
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

}  // namespace walferry
