#include "bigquery/staleness.h"

#include <gtest/gtest.h>

#include "base/error.h"

namespace walferry::bigquery {
namespace {

TEST(Staleness, IsReadAsRestSpellsIt) {
  EXPECT_EQ(staleness_seconds(""), 0);
  EXPECT_EQ(staleness_seconds("0-0 0 0:0:0"), 0);
  EXPECT_EQ(staleness_seconds("0-0 0 0:15:0"), 900);
  EXPECT_EQ(staleness_seconds("0-0 2 25:0:1"), 262'801);
  EXPECT_EQ(staleness_seconds("0-0 0 0:0:0.250"), 1);
  EXPECT_THROW(std::ignore = staleness_seconds("15 minutes"), Error);
}

}  // namespace
}  // namespace walferry::bigquery
