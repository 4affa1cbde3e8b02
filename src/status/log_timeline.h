#pragma once

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <deque>
#include <iterator>
#include <optional>

#include "status/status.h"

namespace walferry {

// Where a source's log has ended, and when. It turns the stream's position into a time, so that a
// stream which brings nothing is seen to fall behind.
class LogTimeline {
 public:
  struct Reach {
    // The stream has brought every commit from before this.
    WallTime as_of;
    // It was at the end of the log when that was last asked for, a moment ago.
    bool current = false;
  };

  // At `time` or later, the flushed log ended at `end`.
  void add(WallTime time, Lsn end) {
    if (!samples_.empty() && time < samples_.back().time) return;
    // The log has gone back, as in a failover.
    while (!samples_.empty() && samples_.back().end > end) samples_.pop_back();
    // Whole pages are flushed, so this may be the middle of a record, which no stream can pass.
    if (end % kPageBytes == 0 && !samples_.empty()) {
      end = std::max(samples_.back().end, end - std::min(end, kLongRecord));
    }
    if (!samples_.empty() && samples_.back().end == end) samples_.pop_back();
    samples_.push_back({time, end});
    if (samples_.size() > kMostSamples) thin_out();
  }

  // `reading_at` is the time of the last commit that the stream has begun to bring. None if nothing
  // tells. Forgets what that stream has passed.
  [[nodiscard]] std::optional<Reach> reach(Lsn received, std::optional<WallTime> reading_at,
                                           WallTime now) {
    while (samples_.size() > 1 && samples_[1].end <= received) samples_.pop_front();
    const bool has_passed_one = !samples_.empty() && samples_.front().end <= received;
    const auto ahead = std::next(samples_.begin(), has_passed_one ? 1 : 0);
    // The commit's time is by the source's clock, which may be ahead.
    if (reading_at) reading_at = std::min(*reading_at, ahead == samples_.end() ? now : ahead->time);
    if (!has_passed_one) return reading_at ? std::optional(Reach{*reading_at}) : std::nullopt;
    const WallTime passed = samples_.front().time;
    return Reach{std::max(passed, reading_at.value_or(passed)),
                 ahead == samples_.end() && now - passed < kFresh};
  }

 private:
  struct Sample {
    WallTime time;
    Lsn end = 0;
  };

  static constexpr Lsn kPageBytes = 8192;
  static constexpr Lsn kLongRecord = 1 << 20;
  static constexpr std::size_t kMostSamples = 4096;
  // A few times as long as there is between two samples.
  static constexpr std::chrono::seconds kFresh{3};

  // Keeps the first and the last.
  void thin_out() {
    std::deque<Sample> kept;
    for (std::size_t at = 0; at < samples_.size(); at += 2) kept.push_back(samples_[at]);
    samples_ = std::move(kept);
  }

  std::deque<Sample> samples_;
};

}  // namespace walferry
