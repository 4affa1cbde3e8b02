#include "recovery/lock_holder.h"

#include "base/error.h"
#include "base/log.h"
#include "base/timing.h"

namespace walferry {

LockHolder::LockHolder(std::unique_ptr<postgres::Connection> connection)
    : connection_(std::move(connection)) {
  const std::chrono::milliseconds timeout = with([](postgres::Connection& held) {
    held.query(fmt::format("SET idle_session_timeout = {}", held.endpoint().timeout.count()));
    return held.endpoint().timeout;
  });
  thread_ =
      std::jthread([this, timeout](const std::stop_token& stop) { keep_busy(stop, timeout / 4); });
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
