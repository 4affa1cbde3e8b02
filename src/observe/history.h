#pragma once

#include <chrono>
#include <cstdint>
#include <deque>
#include <mutex>
#include <optional>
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

  void record(std::chrono::system_clock::time_point at, const PipelineStatus& status);
  [[nodiscard]] std::vector<Point> points() const;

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
