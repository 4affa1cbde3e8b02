#include "pipeline/ledger.h"

#include <gtest/gtest.h>

namespace walferry {
namespace {

using postgres::Commit;

TEST(Ledger, StaysAtTheOldestUnstoredTransaction) {
  Ledger ledger;
  ledger.begin({100, 1, 0});
  const Ledger::Hold first = ledger.hold(nullptr);
  ledger.commit(110, true);
  ledger.begin({200, 2, 0});
  const Ledger::Hold second = ledger.hold(&ledger);
  ledger.commit(210, true);
  ledger.keepalive(300);

  EXPECT_EQ(ledger.stored(), (Position{100, std::nullopt}));
  EXPECT_EQ(ledger.stored_for(&ledger), 200U);
  ledger.release(second);
  EXPECT_EQ(ledger.stored().lsn, 100U);
  EXPECT_EQ(ledger.stored_for(&ledger), 300U);
  ledger.release(first);
  EXPECT_EQ(ledger.stored(), (Position{300, Commit{200, 2, 0}}));
}

TEST(Ledger, NeverPassesHalfACommit) {
  Ledger ledger;
  ledger.begin({100, 1, 0});
  ledger.release(ledger.hold(nullptr));
  ledger.keepalive(500);
  EXPECT_EQ(ledger.stored().lsn, 100U);
}

TEST(Ledger, DoesNotFollowASlotThatACrashMovedBack) {
  Ledger ledger;
  ledger.reset({500, Commit{400, 4, 0}});
  ledger.keepalive(100);
  ledger.begin({200, 2, 0});
  ledger.commit(210, false);
  EXPECT_EQ(ledger.stored(), (Position{500, Commit{400, 4, 0}}));
}

TEST(Ledger, KnowsOfACommitThatHasComeInPart) {
  Ledger ledger;
  ledger.reset({500, Commit{400, 4, 0}});
  ledger.begin({600, 6, 0});
  EXPECT_EQ(ledger.newest_commit(), (Commit{400, 4, 0}));
  ledger.release(ledger.hold(nullptr));
  EXPECT_EQ(ledger.newest_commit(), (Commit{600, 6, 0}));
}

}  // namespace
}  // namespace walferry
