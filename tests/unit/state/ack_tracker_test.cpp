#include "state/ack_tracker.h"

#include <gtest/gtest.h>

namespace walferry {
namespace {

using postgres::Commit;

TEST(AckTracker, StaysAtTheOldestUnstoredTransaction) {
  AckTracker acks;
  acks.begin({100, 1, 0});
  const PendingAck first = acks.add_pending(nullptr);
  acks.commit(110, true);
  acks.begin({200, 2, 0});
  const PendingAck second = acks.add_pending(&acks);
  acks.commit(210, true);
  acks.keepalive(300);

  EXPECT_EQ(acks.stored(), (Position{100, std::nullopt}));
  EXPECT_EQ(acks.stored_for(&acks), 200U);
  acks.release(second);
  EXPECT_EQ(acks.stored().lsn, 100U);
  EXPECT_EQ(acks.stored_for(&acks), 300U);
  acks.release(first);
  EXPECT_EQ(acks.stored(), (Position{300, Commit{200, 2, 0}}));
}

TEST(AckTracker, NeverPassesHalfACommit) {
  AckTracker acks;
  acks.begin({100, 1, 0});
  acks.release(acks.add_pending(nullptr));
  acks.keepalive(500);
  EXPECT_EQ(acks.stored().lsn, 100U);
}

TEST(AckTracker, DoesNotFollowASlotThatACrashMovedBack) {
  AckTracker acks;
  acks.reset({500, Commit{400, 4, 0}});
  acks.keepalive(100);
  acks.begin({200, 2, 0});
  acks.commit(210, false);
  EXPECT_EQ(acks.stored(), (Position{500, Commit{400, 4, 0}}));
}

TEST(AckTracker, KnowsOfACommitThatHasComeInPart) {
  AckTracker acks;
  acks.reset({500, Commit{400, 4, 0}});
  acks.begin({600, 6, 0});
  EXPECT_EQ(acks.newest_commit(), (Commit{400, 4, 0}));
  acks.release(acks.add_pending(nullptr));
  EXPECT_EQ(acks.newest_commit(), (Commit{600, 6, 0}));
}

}  // namespace
}  // namespace walferry
