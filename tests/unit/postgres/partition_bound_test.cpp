#include "postgres/catalog/partition_bound.h"

#include <gtest/gtest.h>

namespace walferry::postgres {
namespace {

KeyRegion region_of(std::string_view bound, ColumnId column = 1) {
  KeyRegion region{{}, true};
  add_partition_bound(bound, column, region);
  return region;
}

TEST(PartitionBound, ReadsARangeWithOpenEnds) {
  EXPECT_EQ(region_of("FOR VALUES FROM ('-5') TO (10)"), (KeyRegion{{{1, {}, "-5", "10"}}, true}));
  EXPECT_EQ(region_of("FOR VALUES FROM (MINVALUE) TO (10)"),
            (KeyRegion{{{1, {}, std::nullopt, "10"}}, true}));
  EXPECT_EQ(region_of("FOR VALUES FROM (MINVALUE) TO (MAXVALUE)"), (KeyRegion{{}, true}));
}

TEST(PartitionBound, ReadsAListAsTheStreamSpellsItsValues) {
  const std::vector<std::string> values = {"it's, (odd)", "", "NULL", "t"};
  EXPECT_EQ(region_of("FOR VALUES IN ('it''s, (odd)', '', NULL, 'NULL', true)"),
            (KeyRegion{{{1, values}}, true}));
}

TEST(PartitionBound, OverSeveralColumnsItIsNotExact) {
  EXPECT_EQ(region_of("FOR VALUES FROM (1, 5) TO (3, 5)"),
            (KeyRegion{{{1, {}, "1", "3", true}}, false}));
  EXPECT_EQ(region_of("FOR VALUES FROM (1, 5) TO (1, 9)"), (KeyRegion{{{1, {"1"}}}, false}));
}

TEST(PartitionBound, WhatCannotBeComparedNarrowsNothing) {
  EXPECT_EQ(region_of("DEFAULT"), KeyRegion{});
  EXPECT_EQ(region_of("FOR VALUES WITH (modulus 4, remainder 1)"), KeyRegion{});
  EXPECT_EQ(region_of("FOR VALUES IN (NULL)"), KeyRegion{});
  EXPECT_EQ(region_of("FOR VALUES IN (1)", 0), KeyRegion{});
}

}  // namespace
}  // namespace walferry::postgres
