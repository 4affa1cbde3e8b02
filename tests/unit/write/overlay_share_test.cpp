#include "write/overlay_share.h"

#include <gtest/gtest.h>

namespace walferry {
namespace {

RowBatch rows_committed_at(Lsn commit, std::size_t count) {
  RowBatch rows(0);
  for (std::size_t row = 0; row < count; ++row) rows.add_row(Version::at(0, commit, row), false);
  return rows;
}

TEST(OverlayShare, AFullOverlayRestsEvenOnceItIsTrimmed) {
  OverlayShare share(std::make_shared<OverlayRoom>());
  const auto now = Clock::now();
  EXPECT_TRUE(share.admit(rows_committed_at(10, OverlayRoom::kRows), now));
  EXPECT_FALSE(share.admit(rows_committed_at(20, 1), now));
  share.trimmed(Version::at(0, 11));
  EXPECT_TRUE(share.empty());
  EXPECT_FALSE(share.admit(rows_committed_at(30, 1), now));
  EXPECT_TRUE(share.admit(rows_committed_at(30, 1), now + OverlayRoom::kRest));
}

TEST(OverlayShare, RowsKeepTheirRoomUntilAllOfThemAreTrimmed) {
  OverlayShare share(std::make_shared<OverlayRoom>());
  ASSERT_TRUE(share.admit(rows_committed_at(10, 2), Clock::now()));
  EXPECT_FALSE(share.has_rows_below(Version::at(0, 10)));
  share.trimmed(Version::at(0, 10));
  EXPECT_TRUE(share.has_rows_below(Version::at(0, 11)));
}

TEST(OverlayShare, FeedsShareTheRoomAndGiveItBackWhenTheyEnd) {
  const auto room = std::make_shared<OverlayRoom>();
  const auto now = Clock::now();
  OverlayShare staying(room);
  {
    OverlayShare leaving(room);
    ASSERT_TRUE(leaving.admit(rows_committed_at(10, OverlayRoom::kRows), now));
    EXPECT_FALSE(staying.admit(rows_committed_at(10, 1), now));
  }
  EXPECT_TRUE(staying.admit(rows_committed_at(10, OverlayRoom::kRows), now + OverlayRoom::kRest));
}

}  // namespace
}  // namespace walferry
