#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <deque>
#include <optional>

#include "base/timing.h"

namespace walferry {

// Tells from a slot's safe_wal_size how long it has left. Even a slot that keeps up loses headroom
// and wins it back in steps, many seconds apart, so only the net loss over a longer time counts.
class SlotLossEstimator {
 public:
  // Takes a sample. None unless there is a limit and the slot is getting nearer to it.
  [[nodiscard]] std::optional<double> seconds_left(Clock::time_point now,
                                                   std::optional<std::int64_t> bytes) {
    if (!bytes) {
      samples_.clear();
      return std::nullopt;
    }
    samples_.push_back({now, *bytes});
    while (now - samples_.front().time > kSpan) samples_.pop_front();
    const auto lost = static_cast<double>(samples_.front().bytes - *bytes);
    if (lost <= 0) return std::nullopt;
    const std::chrono::duration<double> span = now - samples_.front().time;
    return std::max(static_cast<double>(*bytes), 0.0) * span.count() / lost;
  }

 private:
  struct Sample {
    Clock::time_point time;
    std::int64_t bytes = 0;
  };

  static constexpr std::chrono::minutes kSpan{2};

  std::deque<Sample> samples_;
};

}  // namespace walferry
