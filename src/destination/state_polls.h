#pragma once

#include <algorithm>

#include "base/timing.h"
#include "destination/destination.h"

namespace walferry {

// Tells one who waits for progress when to read it again. Where each read is billed, they get
// further apart as the wait goes on.
class StatePolls {
 public:
  // The caller reads if this gives true, as it does the first time.
  [[nodiscard]] bool take_turn(const StateStorage& storage) {
    const auto now = Clock::now();
    if (!storage.bills_queries()) return true;
    if (now < next_) return false;
    next_ = now + std::clamp<Clock::duration>((now - began_) / 2, kClosest, kFurthest);
    return true;
  }

 private:
  static constexpr std::chrono::seconds kClosest{1};
  static constexpr std::chrono::seconds kFurthest{15};

  Clock::time_point began_ = Clock::now();
  Clock::time_point next_ = began_;
};

}  // namespace walferry
