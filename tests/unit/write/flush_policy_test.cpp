#include "write/flush_policy.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <numeric>
#include <vector>

namespace walferry {
namespace {

using namespace std::chrono_literals;

constexpr Clock::time_point kStart{1h};

// A quarter of the destination's time, and five writes a second for one table.
FlushPolicy by_cost() {
  return FlushPolicy({.time_share = 0.25, .table_writes_per_second = 5});
}

FlushPolicy four_a_second() {
  return FlushPolicy({.writes_per_second = 4});
}

// Tables named by their numbers, each of which has a new row just after every write. The writes of
// the first `slow` take a second.
class BusyTables {
 public:
  BusyTables(FlushPolicy& policy, std::size_t count, std::size_t slow = 0)
      : policy_(&policy), slow_(slow), since_(count, kStart) {}

  // Gives each table's writes a second.
  std::vector<double> run(std::chrono::seconds length, Clock::duration write_time) {
    std::vector<double> rates(since_.size());
    for (const auto end = now_ + length;;) {
      const auto turn = [&](std::size_t at) {
        return std::pair(std::max(now_, policy_->due(std::to_string(at), since_[at])), since_[at]);
      };
      std::size_t next = 0;
      for (std::size_t at = 1; at < since_.size(); ++at) next = turn(at) < turn(next) ? at : next;
      now_ = std::min(end, turn(next).first);
      if (now_ == end) return rates;
      policy_->wrote(std::to_string(next), now_);
      policy_->took(std::to_string(next), next < slow_ ? 1s : write_time);
      since_[next] = now_ + 1ms;
      rates[next] += 1.0 / static_cast<double>(length.count());
    }
  }

  double total(std::chrono::seconds length, Clock::duration write_time) {
    const std::vector<double> rates = run(length, write_time);
    return std::accumulate(rates.begin(), rates.end(), 0.0);
  }

  [[nodiscard]] Clock::time_point now() const { return now_; }

 private:
  FlushPolicy* policy_;
  std::size_t slow_;
  std::vector<Clock::time_point> since_;
  Clock::time_point now_ = kStart;
};

TEST(FlushPolicy, WritesABurstAtOnceWhenQuiet) {
  FlushPolicy policy = four_a_second();
  for (const auto now : {kStart, kStart + 3s}) {
    for (int write = 0; write < FlushPolicy::kBurst; ++write) {
      EXPECT_EQ(policy.due("0", now), now);
      policy.wrote("0", now);
    }
    EXPECT_EQ(policy.due("0", now), now + 250ms);
  }
}

TEST(FlushPolicy, TheUsersBudgetHoldsWhateverAWriteTakes) {
  for (const auto write_time : {1ms, 200ms}) {
    FlushPolicy policy = four_a_second();
    EXPECT_NEAR(BusyTables(policy, 6).total(60s, write_time), 4, 0.15);
  }
}

TEST(FlushPolicy, TheDefaultBudgetFollowsWhatAWriteTakes) {
  FlushPolicy policy = by_cost();
  BusyTables tables(policy, 20);
  for (const auto write_time : {5ms, 25ms, 4ms}) {
    tables.run(40s, write_time);
    const double share = tables.total(20s, write_time) * static_cast<double>(write_time / 1ms);
    EXPECT_NEAR(share / 1000, 0.25, 0.01);
  }
}

TEST(FlushPolicy, OneStallBarelyMovesTheBudget) {
  FlushPolicy policy = by_cost();
  BusyTables(policy, 20).run(20s, 5ms);
  policy.took("0", 30s);
  EXPECT_NEAR(policy.writes_per_second(), 50, 2);
}

TEST(FlushPolicy, ATableWhoseWritesAreSlowSlowsAlone) {
  FlushPolicy policy = by_cost();
  BusyTables tables(policy, 2, 1);
  tables.run(60s, 5ms);
  const std::vector<double> rates = tables.run(60s, 5ms);
  EXPECT_NEAR(rates[0], 0.25, 0.05);
  EXPECT_NEAR(rates[1], 5, 0.15);
}

TEST(FlushPolicy, TheBudgetIsBackSoonAfterASlowSpell) {
  FlushPolicy policy(
      {.time_share = 0.25, .least_writes_per_second = 1, .table_writes_per_second = 5});
  BusyTables tables(policy, 1);
  tables.run(300s, 10s);
  EXPECT_NEAR(tables.total(60s, 10s), 0.2, 0.02);
  tables.run(10s, 5ms);
  EXPECT_GE(tables.total(10s, 5ms), 4.9);
}

TEST(FlushPolicy, RowsDoNotWaitLongBehindOtherWritesToTheirOwnTable) {
  FlushPolicy policy = by_cost();
  const auto now = kStart + FlushPolicy::kQuiet;
  for (int write = 0; write < 100; ++write) policy.wrote("0", now);
  EXPECT_EQ(policy.due("0", kStart), now);
}

TEST(FlushPolicy, AFastServerGivesOneTableNoMorePartsThanItsOwnBudget) {
  FlushPolicy policy = by_cost();
  EXPECT_NEAR(BusyTables(policy, 1).total(60s, 1ms), 5, 0.15);
}

TEST(FlushPolicy, ATableWhosePartsPileUpSlowsAloneAndRecovers) {
  FlushPolicy policy = by_cost();
  BusyTables tables(policy, 2);
  policy.set_active_parts({{"0", 2 * FlushPolicy::kHealthyParts}, {"1", 10}});
  const std::vector<double> rates = tables.run(60s, 1ms);
  EXPECT_NEAR(rates[0], 1.25, 0.15);
  EXPECT_NEAR(rates[1], 5, 0.15);
  EXPECT_EQ(policy.budget_wait("0", tables.now()), 0s);
  policy.set_active_parts({});
  EXPECT_NEAR(tables.run(60s, 1ms)[0], 5, 0.15);
}

TEST(FlushPolicy, AQuietTableIsWrittenAtOnceWhileTheBudgetIsSpent) {
  FlushPolicy policy = four_a_second();
  for (int write = 0; write < 100; ++write) policy.wrote(std::to_string(write), kStart);
  EXPECT_EQ(policy.due("quiet", kStart), kStart);
  EXPECT_EQ(policy.budget_wait("quiet", kStart), 0s);
  EXPECT_EQ(policy.budget_wait("0", kStart), 250ms);
}

TEST(FlushPolicy, NoTableWaitsLongHoweverManyAreBusy) {
  FlushPolicy policy = four_a_second();
  for (const double rate : BusyTables(policy, 60).run(50s, 5ms)) EXPECT_GE(rate, 0.199);
}

TEST(FlushPolicy, RowsInTheOverlayWaitAndThenGoOneTableAtATime) {
  FlushPolicy policy = four_a_second();
  const auto due = kStart + FlushPolicy::kOverlayWait;
  EXPECT_EQ(policy.due_in_overlay("0", kStart, 1), due);
  EXPECT_EQ(policy.due_in_overlay("0", kStart, FlushPolicy::kManyChunks), kStart + 2500ms);
  policy.wrote("0", due);
  EXPECT_EQ(policy.due_in_overlay("1", kStart, 1), due + 250ms);
}

TEST(FlushPolicy, AFixedIntervalAndFullBatchesIgnoreTheBudget) {
  const FlushPolicy policy({.fixed_interval = 60s, .batch_rows = 1000, .batch_bytes = 1 << 20});
  EXPECT_EQ(policy.due("0", kStart), kStart + 60s);
  EXPECT_EQ(policy.budget_wait("0", kStart), 0s);
  EXPECT_FALSE(policy.full(999, 1000));
  EXPECT_TRUE(policy.full(1000, 1000));
  EXPECT_TRUE(policy.full(1, 1 << 20));
}

}  // namespace
}  // namespace walferry
