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

#include "observe/steady_rate.h"
#include "status/status.h"

namespace walferry::observe {

// The recent past over all sources, so that the page's charts are full as it opens. Thread-safe.
class History {
 public:
  static constexpr std::chrono::seconds kInterval{1};
  static constexpr std::size_t kPoints = 600;

  struct Point {
    double time = 0;  // Seconds since 1970.
    // Of the worst source that this process has; none if that is not known.
    std::optional<double> lag_seconds;
    double pulled_per_second = 0;
    double pushed_per_second = 0;
    // Of the worst source; none while no source can be asked.
    std::optional<std::uint64_t> retained_bytes;
    std::optional<std::uint64_t> bytes_behind;
  };

  void record(std::chrono::system_clock::time_point at, const PipelineStatus& status) {
    Totals now{.time = std::chrono::duration<double>(at.time_since_epoch()).count()};
    Point point{.time = now.time};
    bool lag_is_known = true;
    for (const SourceStatus& source : status.sources) {
      now.lag_count += std::accumulate(source.lag.counts.begin(), source.lag.counts.end(), 0.0);
      now.lag_sum += source.lag.sum_seconds;
      point.lag_seconds = std::max(point.lag_seconds, source.lag_seconds);
      const bool has_no_lag =
          source.state == SourceState::kStandby || source.state == SourceState::kDone;
      lag_is_known = lag_is_known && (source.lag_seconds || has_no_lag);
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
    point.pulled_per_second = pulled_.update(now.time, now.pulled, false);
    point.pushed_per_second = pushed_.update(
        now.time, now.pushed, status.buffered_bytes != 0 && status.destination_error.empty());
    if (!lag_is_known) point.lag_seconds.reset();
    // `lag_seconds` is the age of what waits at this instant, and in a healthy stream that is
    // mostly nothing. So the mean lag of the rows stored since the last point counts too.
    if (point.lag_seconds && now.lag_count > last.lag_count) {
      point.lag_seconds = std::max(*point.lag_seconds,
                                   (now.lag_sum - last.lag_sum) / (now.lag_count - last.lag_count));
    }
    points_.push_back(point);
    if (points_.size() > kPoints) points_.pop_front();
  }

  [[nodiscard]] std::vector<Point> points() const {
    const std::lock_guard lock(mutex_);
    return {points_.begin(), points_.end()};
  }

  void add_rates(PipelineStatus& status) const {
    const std::lock_guard lock(mutex_);
    if (points_.empty()) return;
    status.pulled_per_second = points_.back().pulled_per_second;
    status.pushed_per_second = points_.back().pushed_per_second;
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
  SteadyRate pulled_;
  SteadyRate pushed_;
  std::deque<Point> points_;
};

}  // namespace walferry::observe
