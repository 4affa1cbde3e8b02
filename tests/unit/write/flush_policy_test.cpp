#include "write/flush_policy.h"

#include <gtest/gtest.h>

namespace walferry {
namespace {

using std::chrono::milliseconds;
using std::chrono::seconds;

constexpr Clock::time_point kStart{std::chrono::hours(1)};

FlushPolicy four_a_second() {
  return FlushPolicy({std::nullopt, 1000, 1 << 20, 4});
}

// Rows come every 10 ms for a minute.
int writes_in_a_busy_minute(FlushPolicy& policy) {
  int writes = 0;
  for (auto now = policy.due(kStart); now < kStart + seconds(60);
       now = policy.due(now + milliseconds(10))) {
    policy.wrote(now);
    ++writes;
  }
  return writes;
}

TEST(FlushPolicy, WritesABurstAtOnceWhenQuiet) {
  FlushPolicy policy = four_a_second();
  for (const auto now : {kStart, kStart + seconds(3)}) {
    for (int write = 0; write < FlushPolicy::kBurst; ++write) {
      EXPECT_EQ(policy.due(now), now);
      policy.wrote(now);
    }
    EXPECT_EQ(policy.due(now), now + milliseconds(250));
  }
}

TEST(FlushPolicy, KeepsToItsBudgetUnderSteadyLoad) {
  FlushPolicy policy = four_a_second();
  EXPECT_EQ(writes_in_a_busy_minute(policy), 240 + FlushPolicy::kBurst - 1);
}

TEST(FlushPolicy, BacksOffWhilePartsPileUp) {
  FlushPolicy policy = four_a_second();
  policy.set_active_parts(2 * FlushPolicy::kHealthyParts);
  EXPECT_EQ(writes_in_a_busy_minute(policy), 60 + FlushPolicy::kBurst - 1);
}

TEST(FlushPolicy, NoTableWaitsLongForTheBudget) {
  FlushPolicy policy = four_a_second();
  const auto now = kStart + FlushPolicy::kLongestWait;
  for (int write = 0; write < 100; ++write) policy.wrote(now);
  EXPECT_EQ(policy.due(kStart), now);
}

TEST(FlushPolicy, AFixedIntervalAndFullBatchesIgnoreTheBudget) {
  const FlushPolicy policy({seconds(60), 1000, 1 << 20, 4});
  EXPECT_EQ(policy.due(kStart), kStart + seconds(60));
  EXPECT_FALSE(policy.full(999, 1000));
  EXPECT_TRUE(policy.full(1000, 1000));
  EXPECT_TRUE(policy.full(1, 1 << 20));
}

}  // namespace
}  // namespace walferry
