#include "stream/window_policy.h"

#include <gtest/gtest.h>

namespace walferry {
namespace {

constexpr std::uint64_t kWindowLimit = 1600;
constexpr postgres::Yield kSparse{1, 10};

postgres::Slot slot_at(Lsn restart, Lsn confirmed, Lsn server) {
  return {.restart = restart, .confirmed = confirmed, .server_position = server};
}

TEST(WindowPolicy, AWindowEndsAtTheLogsEndOrAtItsLimitFromTheRestartPoint) {
  const WindowPolicy policy(kWindowLimit);
  EXPECT_EQ(policy.next_end(slot_at(1000, 1200, 1500), kSparse, 100), 1500);
  EXPECT_EQ(policy.next_end(slot_at(1000, 1200, 9000), kSparse, 100), 2600);
}

TEST(WindowPolicy, ALogThatGrowsWhenDecodedGetsShorterWindows) {
  EXPECT_EQ(WindowPolicy(kWindowLimit).next_end(slot_at(1000, 1000, 9000), {1, 368}, 100), 1400);
}

TEST(WindowPolicy, ItStreamsWhenCloseOrPinnedOrRowsAreLargeOrAbsent) {
  const WindowPolicy policy(kWindowLimit);
  EXPECT_EQ(policy.next_end(slot_at(1000, 1000, 1099), kSparse, 100), std::nullopt);
  EXPECT_EQ(policy.next_end(slot_at(1000, 1801, 9000), kSparse, 100), std::nullopt);
  EXPECT_EQ(policy.next_end(slot_at(1000, 1000, 9000), {1, 2000}, 100), std::nullopt);
  EXPECT_EQ(policy.next_end(slot_at(1000, 1000, 9000), {}, 100), std::nullopt);
  EXPECT_EQ(WindowPolicy(0).next_end(slot_at(1000, 1000, 9000), kSparse, 100), std::nullopt);
}

TEST(WindowPolicy, OnlyReleasesThatAdvanceASlotSafelyGetWindows) {
  for (const int version : {140018, 150013, 160009, 170005, 180000})
    EXPECT_TRUE(postgres::advances_safely(version)) << version;
  for (const int version : {140017, 150012, 160008, 170004})
    EXPECT_FALSE(postgres::advances_safely(version)) << version;
}

}  // namespace
}  // namespace walferry
