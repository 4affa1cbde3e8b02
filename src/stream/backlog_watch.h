#pragma once

#include <cstddef>
#include <optional>

#include "base/timing.h"
#include "status/status.h"
#include "stream/window_policy.h"

namespace walferry {

// Decides from what the stream gets through between two looks whether it has fallen so far behind
// that a new start, which reads in windows, is quicker. No I/O.
class BacklogWatch {
 public:
  explicit BacklogWatch(WindowPolicy windows) : windows_(windows) {}

  void took_message(std::size_t bytes) {
    ++yield_.messages;
    yield_.bytes += bytes;
  }
  // The destination set the pace, so windows would be no quicker.
  void was_held_up() { held_up_ = true; }

  void rest_until(Clock::time_point time) { next_look_ = time; }
  [[nodiscard]] bool due(Clock::time_point now) const { return now >= next_look_; }
  // None if the time since the last look shows nothing either way.
  [[nodiscard]] std::optional<bool> wants_windows(const SlotStatus& slot, Lsn received) const;
  void looked(Clock::time_point now, Lsn received);

 private:
  WindowPolicy windows_;
  Clock::time_point next_look_;
  Lsn from_ = 0;
  postgres::Yield yield_;
  bool held_up_ = false;
};

}  // namespace walferry
