#include "stream/window_policy.h"

#include <gtest/gtest.h>

namespace walferry {
namespace {

constexpr Lsn kLastLook = 1000;

BacklogWatch watch_after_a_message_of(std::size_t bytes) {
  BacklogWatch watch(WindowPolicy(1600));
  watch.looked({}, kLastLook);
  watch.took_message(bytes);
  return watch;
}

SlotStatus server_at(Lsn position) {
  return {.server_position = position};
}

TEST(BacklogWatch, WantsWindowsForWhatTheStreamWouldNeedMoreThanThreeLooksFor) {
  const BacklogWatch watch = watch_after_a_message_of(10);
  EXPECT_EQ(watch.wants_windows(server_at(1401), 1100), true);
  EXPECT_EQ(watch.wants_windows(server_at(1400), 1100), false);
}

TEST(BacklogWatch, KeepsStreamingWhenCloseOrPinnedOrRowsAreLarge) {
  const BacklogWatch watch = watch_after_a_message_of(10);
  EXPECT_EQ(watch.wants_windows(server_at(1200), 1001), false);
  EXPECT_EQ(watch.wants_windows({.server_position = 9000, .retained_bytes = 4000}, 1001), false);
  EXPECT_EQ(watch_after_a_message_of(2000).wants_windows(server_at(9000), 1001), false);
}

TEST(BacklogWatch, HasNoOpinionBeforeItsFirstLookOrOnAnOldPosition) {
  EXPECT_EQ(BacklogWatch(WindowPolicy(1600)).wants_windows(server_at(9000), 1001), std::nullopt);
  EXPECT_EQ(watch_after_a_message_of(10).wants_windows(server_at(1000), 1001), std::nullopt);
}

TEST(BacklogWatch, ASlowDestinationCountsOnlyUntilTheNextLook) {
  BacklogWatch watch = watch_after_a_message_of(10);
  watch.was_held_up();
  EXPECT_EQ(watch.wants_windows(server_at(9000), 1001), std::nullopt);
  watch.looked({}, 1001);
  watch.took_message(10);
  EXPECT_EQ(watch.wants_windows(server_at(9000), 1002), true);
}

}  // namespace
}  // namespace walferry
