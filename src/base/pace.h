#pragma once

#include <algorithm>

#include "base/timing.h"

namespace walferry {

// Spaces events evenly, and lets some go at once after a quiet time.
class Pace {
 public:
  // From when the next is allowed.
  [[nodiscard]] Clock::time_point next() const { return next_; }

  // Counts one. Time that was saved up counts as far as `credit`, and an event that came before it
  // was allowed leaves no debt.
  void spend(Clock::time_point now, Clock::duration spacing, Clock::duration credit) {
    next_ = std::clamp(next_, now - credit, now) + spacing;
  }

 private:
  Clock::time_point next_;
};

}  // namespace walferry
