#include "pipeline/slot_loss_estimator.h"

#include <gtest/gtest.h>

#include <functional>
#include <limits>

namespace walferry {
namespace {

constexpr double kInfinite = std::numeric_limits<double>::infinity();
constexpr std::int64_t kPerSecond = 2000;
constexpr std::int64_t kLimit = 2500 * kPerSecond;
constexpr std::chrono::seconds kPatience{17};

// How many seconds of writing the slot is behind, and retains, at each second.
using Seconds = std::function<std::int64_t(std::int64_t)>;

// The least and the greatest estimate in the second half of ten minutes; none counts as infinite.
// The headroom falls with all that is written, as it does until a whole segment can be given up.
std::pair<double, double> estimates(const Seconds& behind, const Seconds& retained) {
  SlotLossEstimator loss_estimator(kPatience);
  std::pair<double, double> range(kInfinite, 0);
  for (std::int64_t second = 0; second < 600; ++second) {
    const SlotStatus slot{
        .server_position = static_cast<Lsn>(second * kPerSecond),
        .bytes_behind = static_cast<std::uint64_t>(behind(second) * kPerSecond),
        .retained_bytes = static_cast<std::uint64_t>(retained(second) * kPerSecond),
        .safe_wal_size = kLimit - (second * kPerSecond)};
    const double left =
        loss_estimator.seconds_left(Clock::time_point(std::chrono::seconds(second)), slot)
            .value_or(kInfinite);
    if (second >= 300) range = {std::min(range.first, left), std::max(range.second, left)};
  }
  return range;
}

std::int64_t stuck(std::int64_t second) {
  return second;
}

std::int64_t checkpoints(std::int64_t second) {
  return second % 5;
}

TEST(SlotLossEstimator, AStuckSlotHasWhatIsLeftAtTheRateOfWriting) {
  EXPECT_EQ(estimates(stuck, stuck), std::pair(2500.0 - 599, 2500.0 - 300));
}

TEST(SlotLossEstimator, SoHasOneThatALongTransactionPins) {
  EXPECT_EQ(estimates(checkpoints, stuck), std::pair(2500.0 - 599, 2500.0 - 300));
}

TEST(SlotLossEstimator, ASlotThatKeepsUpInStepsIsNeverAboutToBeLost) {
  EXPECT_EQ(estimates(checkpoints, [](std::int64_t second) { return second % 35; }).first,
            kInfinite);
}

TEST(SlotLossEstimator, ASlotThatAdvancesAndLosesGroundAlwaysHasAnEstimate) {
  const auto half_as_fast = [](std::int64_t second) { return second - (second / 17 * 17 / 2); };
  EXPECT_LT(estimates(half_as_fast, half_as_fast).second, 5500);
}

TEST(SlotLossEstimator, WithNoLimitThereIsNoEstimate) {
  EXPECT_EQ(SlotLossEstimator(kPatience).seconds_left({}, {}), std::nullopt);
}

}  // namespace
}  // namespace walferry
