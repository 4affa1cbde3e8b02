#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "stream/window_policy.h"

namespace walferry {

// Reads a backlog in windows before the stream starts. The replication protocol costs the server
// system calls for every message, which take longer than decoding it.
struct CatchUp {
  std::string source;
  std::string slot;
  std::string publication;
  WindowPolicy policy;
  // Has the lock, and is not streaming.
  postgres::Connection& replication;

  std::function<void(Lsn, std::string_view)> take_message;
  // Every commit below the position has been taken. Returns whether the slot has moved there.
  std::function<bool(Lsn)> end_window;
  // Called often, and may throw.
  std::function<void()> patience;

  // Returns whether little is left. If not, the backlog does not suit windows, and is streamed.
  [[nodiscard]] bool run() const;
};

}  // namespace walferry
