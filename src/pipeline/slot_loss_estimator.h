#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <deque>
#include <optional>

#include "base/timing.h"
#include "status/status.h"

namespace walferry {

// Tells from a slot's safe_wal_size how long it has left. Even a slot that keeps up loses headroom
// and wins it back in steps, which may be a whole segment apart. So only a slot that is holding WAL
// back gets an estimate, and only its net loss over a longer time counts.
class SlotLossEstimator {
 public:
  // A reader that keeps up confirms what is written within `patience`.
  explicit SlotLossEstimator(Clock::duration patience) : patience_(patience) {}

  // Takes a sample. None unless there is a limit and the slot is getting nearer to it.
  [[nodiscard]] std::optional<double> seconds_left(Clock::time_point now, const SlotStatus& slot) {
    if (!slot.safe_wal_size) {
      samples_.clear();
      return std::nullopt;
    }
    const Lsn end = slot.server_position;
    const bool moved = !samples_.empty() && samples_.back().end != end;
    samples_.push_back({now, *slot.safe_wal_size, end, moved});
    while (now - samples_.front().time > kSpan + patience_) samples_.pop_front();

    const auto lost = static_cast<double>(samples_.front().bytes - *slot.safe_wal_size);
    const bool holds_back = was_passed(end - slot.bytes_behind, now - patience_) ||
                            was_passed(end - slot.retained_bytes, now - patience_ - kRestartDelay);
    if (lost <= 0 || !holds_back) return std::nullopt;
    const std::chrono::duration<double> span = now - samples_.front().time;
    return std::max(static_cast<double>(*slot.safe_wal_size), 0.0) * span.count() / lost;
  }

 private:
  struct Sample {
    Clock::time_point time;
    std::int64_t bytes = 0;
    Lsn end = 0;
    bool moved = false;
  };

  static constexpr std::chrono::minutes kSpan{2};
  // The server offers a new restart point every 15 s, and it may take two of those.
  static constexpr std::chrono::seconds kRestartDelay{45};
  // An idle log ends a record or two past the slot's positions.
  static constexpr Lsn kSlack = 1024;

  // Whether the log was being written beyond `position` by that time.
  [[nodiscard]] bool was_passed(Lsn position, Clock::time_point time) const {
    return std::ranges::any_of(samples_, [&](const Sample& sample) {
      return sample.time <= time && sample.moved && sample.end > position + kSlack;
    });
  }

  const Clock::duration patience_;
  std::deque<Sample> samples_;
};

}  // namespace walferry
