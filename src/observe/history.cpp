#include "observe/history.h"

#include <algorithm>
#include <numeric>
#include <utility>

namespace walferry::observe {

void History::record(std::chrono::system_clock::time_point at, const PipelineStatus& status) {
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
  // `lag_seconds` is the age of what waits at this instant, and in a healthy stream that is mostly
  // nothing. So the mean lag of the rows stored since the last point counts too.
  if (now.lag_count > last.lag_count) {
    point.lag_seconds = std::max(point.lag_seconds,
                                 (now.lag_sum - last.lag_sum) / (now.lag_count - last.lag_count));
  }
  points_.push_back(point);
  if (points_.size() > kPoints) points_.pop_front();
}

std::vector<History::Point> History::points() const {
  const std::lock_guard lock(mutex_);
  return {points_.begin(), points_.end()};
}

}  // namespace walferry::observe
