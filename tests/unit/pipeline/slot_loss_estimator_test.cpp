#include "pipeline/slot_loss_estimator.h"

#include <gtest/gtest.h>

#include <functional>
#include <limits>

namespace walferry {
namespace {

constexpr std::int64_t kLimit = 50'000;
constexpr std::int64_t kPerSecond = 20;

// The least and the greatest estimate in the second half of ten minutes; none counts as infinite.
std::pair<double, double> estimates(const std::function<std::int64_t(std::int64_t)>& retained_at) {
  constexpr double kInfinite = std::numeric_limits<double>::infinity();
  SlotLossEstimator loss_estimator;
  std::pair<double, double> range(kInfinite, 0);
  for (std::int64_t second = 0; second < 600; ++second) {
    const double left = loss_estimator
                            .seconds_left(Clock::time_point(std::chrono::seconds(second)),
                                          kLimit - retained_at(second))
                            .value_or(kInfinite);
    if (second >= 300) range = {std::min(range.first, left), std::max(range.second, left)};
  }
  return range;
}

TEST(SlotLossEstimator, AStuckSlotHasWhatIsLeftAtTheRateOfWriting) {
  EXPECT_EQ(estimates([](std::int64_t second) { return second * kPerSecond; }),
            std::pair(2500.0 - 599, 2500.0 - 300));
}

TEST(SlotLossEstimator, ASlotThatKeepsUpInStepsIsHoursFromBeingLost) {
  EXPECT_GT(estimates([](std::int64_t second) { return second % 17 * kPerSecond; }).first,
            4 * 3600);
}

TEST(SlotLossEstimator, ASlotThatAdvancesAndLosesGroundAlwaysHasAnEstimate) {
  const auto half_as_fast = [](std::int64_t second) {
    return (second - (second / 17 * 17 / 2)) * kPerSecond;
  };
  EXPECT_LT(estimates(half_as_fast).second, 5500);
}

TEST(SlotLossEstimator, WithNoLimitThereIsNoEstimate) {
  EXPECT_EQ(SlotLossEstimator().seconds_left({}, std::nullopt), std::nullopt);
}

}  // namespace
}  // namespace walferry
