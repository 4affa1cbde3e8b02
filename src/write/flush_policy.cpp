#include "write/flush_policy.h"

#include <algorithm>

namespace walferry {
namespace {

Clock::duration from_seconds(double count) {
  return std::chrono::duration_cast<Clock::duration>(std::chrono::duration<double>(count));
}

}  // namespace

bool FlushPolicy::full(std::size_t rows, std::size_t bytes) const {
  return rows >= settings_.batch_rows || bytes >= settings_.batch_bytes;
}

Clock::duration FlushPolicy::spacing() const {
  return from_seconds(slowdown_ / settings_.writes_per_second);
}

Clock::time_point FlushPolicy::due(Clock::time_point since) const {
  if (settings_.fixed_interval) return since + *settings_.fixed_interval;
  const Clock::duration longest =
      std::max(from_seconds(slowdown_ * kLongestWait.count()), spacing());
  return std::clamp(next_write_, since, since + longest);
}

Clock::time_point FlushPolicy::due_when_shown(Clock::time_point since) const {
  return due(settings_.fixed_interval ? since : since + kShownWait);
}

void FlushPolicy::wrote(Clock::time_point now) {
  // Credit is capped at a burst. A write that the budget did not allow leaves no debt.
  next_write_ = std::clamp(next_write_, now - ((kBurst - 1) * spacing()), now) + spacing();
}

void FlushPolicy::set_active_parts(std::size_t parts) {
  constexpr double kSlowest = 40;
  const double excess = static_cast<double>(parts) / kHealthyParts;
  slowdown_ = std::clamp(excess * excess, 1.0, kSlowest);
}

}  // namespace walferry
