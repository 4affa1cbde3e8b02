#include "status/log_timeline.h"

#include <gtest/gtest.h>

namespace walferry {
namespace {

WallTime at(int second) {
  return WallTime(std::chrono::seconds(second));
}

TEST(LogTimeline, AStreamIsAsOldAsTheLastEndThatItHasPassed) {
  LogTimeline log;
  for (int second = 1; second <= 9; ++second) log.add(at(second), second < 4 ? 100 : second * 100);
  EXPECT_EQ(log.reach(99, {}, at(9)), std::nullopt);
  EXPECT_EQ(log.reach(100, {}, at(9)).value().as_of, at(3));
  EXPECT_FALSE(log.reach(899, {}, at(9)).value().current);
  EXPECT_TRUE(log.reach(900, {}, at(10)).value().current);
  EXPECT_FALSE(log.reach(900, {}, at(20)).value().current);
}

TEST(LogTimeline, ASourcesClockThatIsAheadHidesNoLag) {
  LogTimeline log;
  log.add(at(5), 500);
  EXPECT_EQ(log.reach(100, at(2), at(60)).value().as_of, at(2));
  EXPECT_EQ(log.reach(100, at(3600), at(60)).value().as_of, at(5));
}

TEST(LogTimeline, ARecordThatIsHalfFlushedIsNoLag) {
  LogTimeline log;
  log.add(at(1), 8000);
  log.add(at(2), 8192);
  EXPECT_TRUE(log.reach(8100, {}, at(2)).value().current);
  log.add(at(3), Lsn{8192} * 1024);
  EXPECT_FALSE(log.reach(8100, {}, at(3)).value().current);
}

TEST(LogTimeline, KeepsTheStartOfALongStall) {
  LogTimeline log;
  for (int second = 0; second < 20'000; ++second) log.add(at(second), (2 * second) + 1);
  EXPECT_EQ(log.reach(1, {}, at(20'000)).value().as_of, at(0));
  EXPECT_TRUE(log.reach(39'999, {}, at(20'000)).value().current);
}

}  // namespace
}  // namespace walferry
