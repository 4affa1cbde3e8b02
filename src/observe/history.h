#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <deque>
#include <mutex>
#include <numeric>
#include <optional>
#include <utility>
#include <vector>

#include "status/status.h"

namespace walferry::observe {

// The recent past over all sources, so that the page's charts are full as it opens. Thread-safe.
class History {
 public:
  static constexpr std::chrono::seconds kInterval{1};
  static constexpr std::size_t kPoints = 600;

  struct Point {
    double time = 0;  // Seconds since 1970.
    double lag_seconds = 0;
    double pulled_per_second = 0;
    double pushed_per_second = 0;
    // Of the worst source; none while no source can be asked.
    std::optional<std::uint64_t> retained_bytes;
    std::optional<std::uint64_t> bytes_behind;
  };

  void record(std::chrono::system_clock::time_point at, const PipelineStatus& status) {
    Totals now{.time = std::chrono::duration<double>(at.time_since_epoch()).count()};
    Point point{.time = now.time};
    for (const SourceStatus& source : status.sources) {
      now.lag_count += std::accumulate(source.lag.counts.begin(), source.lag.counts.end(), 0.0);
      now.lag_sum += source.lag.sum_seconds;
      point.lag_seconds = std::max(point.lag_seconds, source.lag_seconds);
      if (source.slot) {
        point.retained_bytes =
            std::max(point.retained_bytes.value_or(0), source.slot->retained_bytes);
        point.bytes_behind = std::max(point.bytes_behind.value_or(0), source.slot->bytes_behind);
      }
      for (const TableStatus& table : source.tables) {
        now.pulled += static_cast<double>(table.rows_pulled + table.rows_loaded);
        now.pushed += static_cast<double>(table.rows_pushed);
      }
    }

    const std::lock_guard lock(mutex_);
    const Totals last = std::exchange(last_, now).value_or(now);
    if (now.time < last.time) points_.clear();
    if (now.time > last.time) {
      // Totals fall when a source is removed.
      point.pulled_per_second = std::max(0.0, now.pulled - last.pulled) / (now.time - last.time);
      point.pushed_per_second = std::max(0.0, now.pushed - last.pushed) / (now.time - last.time);
    }
    // `lag_seconds` is the age of what waits at this instant, and in a healthy stream that is
    // mostly nothing. So the mean lag of the rows stored since the last point counts too.
    if (now.lag_count > last.lag_count) {
      point.lag_seconds = std::max(point.lag_seconds,
                                   (now.lag_sum - last.lag_sum) / (now.lag_count - last.lag_count));
    }
    points_.push_back(point);
    if (points_.size() > kPoints) points_.pop_front();
  }

  [[nodiscard]] std::vector<Point> points() const {
    const std::lock_guard lock(mutex_);
    return {points_.begin(), points_.end()};
  }

 private:
  struct Totals {
    double time = 0;
    double pulled = 0;
    double pushed = 0;
    double lag_count = 0;
    double lag_sum = 0;
  };

  mutable std::mutex mutex_;
  std::optional<Totals> last_;
  std::deque<Point> points_;
};

}  // namespace walferry::observe
