#pragma once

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
  static constexpr std::chrono::seconds kShownWait{5};
  // Past this many active parts, merges are not keeping up.
  static constexpr std::size_t kHealthyParts = 100;

  explicit FlushPolicy(const Settings& settings) : settings_(settings) {}

  [[nodiscard]] bool full(std::size_t rows, std::size_t bytes) const;
  // When to write rows that are not a full batch, the oldest of which came at `since`.
  [[nodiscard]] Clock::time_point due(Clock::time_point since) const;
  // As `due`, for rows that have been shown.
  [[nodiscard]] Clock::time_point due_when_shown(Clock::time_point since) const;
  void wrote(Clock::time_point now);
  void set_active_parts(std::size_t parts);

 private:
  [[nodiscard]] Clock::duration spacing() const;

  Settings settings_;
  double slowdown_ = 1;
  Clock::time_point next_write_;
};

}  // namespace walferry
