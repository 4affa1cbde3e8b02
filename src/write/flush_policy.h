#pragma once

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <optional>

#include "base/timing.h"

namespace walferry {

// Decides when waiting rows are written. Every write makes a part that must be merged, so small
// ones come out of one budget for all tables: unspent, it lets a change go at once; spent, it
// spaces them evenly. A full batch is worth its part and never waits.
class FlushPolicy {
 public:
  struct Settings {
    std::optional<Clock::duration> fixed_interval;
    std::size_t batch_rows = 0;
    std::size_t batch_bytes = 0;
    double writes_per_second = 0;
  };

  // How many small writes may go at once after a quiet time.
  static constexpr int kBurst = 8;
  // With many busy tables the budget gives way, rather than let lag grow with their number.
  static constexpr std::chrono::seconds kLongestWait{5};
  // How long rows wait that readers have from the overlay.
  static constexpr std::chrono::seconds kOverlayWait{5};
  // Past this many active parts, merges are not keeping up.
  static constexpr std::size_t kHealthyParts = 100;

  explicit FlushPolicy(const Settings& settings) : settings_(settings) {}

  [[nodiscard]] bool full(std::size_t rows, std::size_t bytes) const {
    return rows >= settings_.batch_rows || bytes >= settings_.batch_bytes;
  }
  // When to write rows that are not a full batch, the oldest of which came at `since`.
  [[nodiscard]] Clock::time_point due(Clock::time_point since) const {
    if (settings_.fixed_interval) return since + *settings_.fixed_interval;
    const Clock::duration longest =
        std::max(from_seconds(slowdown_ * kLongestWait.count()), spacing());
    return std::clamp(next_write_, since, since + longest);
  }
  // As `due`, for rows that have been written to the overlay.
  [[nodiscard]] Clock::time_point due_in_overlay(Clock::time_point since) const {
    return due(settings_.fixed_interval ? since : since + kOverlayWait);
  }
  void wrote(Clock::time_point now) {
    // Credit is capped at a burst. A write that the budget did not allow leaves no debt.
    next_write_ = std::clamp(next_write_, now - ((kBurst - 1) * spacing()), now) + spacing();
  }
  void set_active_parts(std::size_t parts) {
    constexpr double kSlowest = 40;
    const double excess = static_cast<double>(parts) / kHealthyParts;
    slowdown_ = std::clamp(excess * excess, 1.0, kSlowest);
  }

 private:
  static Clock::duration from_seconds(double count) {
    return std::chrono::duration_cast<Clock::duration>(std::chrono::duration<double>(count));
  }

  [[nodiscard]] Clock::duration spacing() const {
    return from_seconds(slowdown_ / settings_.writes_per_second);
  }

  Settings settings_;
  double slowdown_ = 1;
  Clock::time_point next_write_;
};

}  // namespace walferry
