#include "plan/schema_diff.h"

#include <gtest/gtest.h>

#include "base/error.h"
#include "sample_table.h"

namespace walferry {
namespace {

class SchemaDiff : public testing::Test, public SampleTable {
 public:
  [[nodiscard]] std::string reload() const {
    return reason_to_reload(state, desired()).value_or("");
  }
  void settle() {
    ASSERT_EQ(reload(), "");
    take_up(state, desired(), 900);
    state.altering_from.reset();
  }

  TableRecord state = loaded();
};

TEST_F(SchemaDiff, NothingChangedIsNothingToDo) {
  EXPECT_EQ(reload(), "");
  EXPECT_FALSE(take_up(state, desired(), 900));
}

TEST_F(SchemaDiff, AnAddedColumnKeepsItsFirstBackfill) {
  postgres::SourceColumn& tier = add("tier", kText);
  tier.backfill = "basic";
  tier.not_null = true;
  settle();
  EXPECT_FALSE(state.spec.columns.back().nullable);
  EXPECT_EQ(state.earlier_layouts.at(0).until, 900U);
  tier.backfill.reset();
  settle();
  EXPECT_EQ(state.spec.columns.back().backfill, "basic");
}

TEST_F(SchemaDiff, ColumnsThatMayHoldNullStayNullable) {
  table.columns[1].not_null = true;
  add("filled_later", kInt).not_null = true;
  settle();
  EXPECT_TRUE(state.spec.columns[1].nullable);
  EXPECT_TRUE(state.spec.columns[3].nullable);
}

TEST_F(SchemaDiff, ANameThatComesBackIsAmbiguousWhileTheStreamMayHaveTheOldOne) {
  table.columns.erase(table.columns.begin() + 1);
  settle();
  add("body", kText);
  EXPECT_EQ(reload(), "the name body passed to another column");
  state.earlier_layouts.clear();
  EXPECT_EQ(reload(), "");
}

TEST_F(SchemaDiff, DdlThatIsLeftToDoTakesInMoreButNoReusedName) {
  const TableSpec in_destination = state.spec;
  table.columns.erase(table.columns.begin() + 1);
  take_up(state, desired(), 900);
  add("tier", kInt);
  ASSERT_EQ(reload(), "");
  take_up(state, desired(), 901);
  EXPECT_EQ(state.altering_from, in_destination);
  EXPECT_EQ(state.spec.columns.back().name, "tier");
  state.earlier_layouts.clear();
  add("body", kText);
  EXPECT_EQ(reload(), "the name body passed to another column");
}

TEST_F(SchemaDiff, ANewFileIsHarmlessOnlyIfNoColumnWasTouched) {
  table.leaves[0].file = 501;
  EXPECT_EQ(reload(), "");
  table.column_stamp = "after ALTER TYPE USING";
  EXPECT_EQ(reload(), "its rows were rewritten");
}

TEST_F(SchemaDiff, ATruncateThatIsNotSentNeedsAReload) {
  catalog.publication.truncates = false;
  table.leaves[0].file = 501;
  EXPECT_NE(reload(), "");
  settings.truncate = OnRemoval::kIgnore;
  EXPECT_EQ(reload(), "");
}

class Partitions : public SchemaDiff {
 public:
  Partitions() {
    table.entry.partitioned = true;
    table.leaves.push_back(table.leaves[0]);
    table.leaves[1].oid = 102;
    table.leaves[1].keys = keys;
    state = loaded();
  }

  const postgres::KeyRegion keys{{{1, {}, "10", "20"}}, true};
};

TEST_F(Partitions, ANewOneIsLoadedAlone) {
  table.leaves.push_back(table.leaves[0]);
  table.leaves[2].oid = 103;
  settle();
  EXPECT_EQ(state.unloaded_leaves, std::vector<postgres::Oid>{103});
  EXPECT_EQ(state.recent_leaves.at(103), 900U);
  EXPECT_TRUE(state.lost.empty());
}

TEST_F(Partitions, ADroppedOneLosesItsKeysAndIsNotLoaded) {
  state.unloaded_leaves = {102};
  table.leaves.pop_back();
  settle();
  EXPECT_EQ(state.lost, std::vector{keys});
  EXPECT_TRUE(state.unloaded_leaves.empty());
}

TEST_F(Partitions, OneThatIsTruncatedKeepsItsOlderRowsAlone) {
  settings.truncate = OnRemoval::kIgnore;
  take_up(state, desired(), 800);
  table.leaves[1].file = 777;
  settle();
  EXPECT_EQ(state.kept.below.at(table.leaves[0].oid), Version::at(0, 800));
  EXPECT_EQ(state.kept.below.at(102), Version::at(0, 900));
  EXPECT_TRUE(state.unloaded_leaves.empty());
}

TEST_F(Partitions, TheDefaultOneKeepsTheKeysOfOneThatIsDropped) {
  settings.drop_partition = OnRemoval::kIgnore;
  table.leaves[0].is_default = true;
  settle();
  EXPECT_EQ(state.kept.below.at(table.leaves[0].oid), Version{});
  table.leaves.pop_back();
  settle();
  EXPECT_EQ(state.kept.below.at(table.leaves[0].oid), Version::at(0, 900));
}

TEST_F(Partitions, OneThatIsAttachedAgainLosesItsFormerKeysAndIsLoaded) {
  table.leaves[1].link = "attached again";
  table.leaves[1].keys.bounds[0].below = "30";
  settle();
  EXPECT_EQ(state.lost, std::vector{keys});
  EXPECT_EQ(state.unloaded_leaves, std::vector<postgres::Oid>{102});
}

TEST_F(Partitions, ATruncatedOneIsLoadedAloneUnlessAllAre) {
  table.leaves[1].file = 501;
  settle();
  EXPECT_EQ(state.unloaded_leaves, std::vector<postgres::Oid>{102});
  table.leaves[0].file = table.leaves[1].file = 502;
  EXPECT_EQ(reload(), "it was truncated or rewritten");
}

TEST_F(SchemaDiff, EnumLabelsMayBeAddedButNotRenamed) {
  table.columns[1].type.kind = Kind::kEnum;
  table.columns[1].labels = {{1, "new"}};
  state = loaded();
  table.columns[1].labels[2] = "paid";
  settle();
  table.columns[1].labels[1] = "open";
  EXPECT_EQ(reload(), "an enum label of body was renamed");
}

TEST_F(SchemaDiff, AColumnThatIsNoLongerExcludedNeedsAReload) {
  excluded = {{2, "body"}};
  state = loaded();
  excluded.clear();
  EXPECT_EQ(reload(), "the column body came with values of its own");
}

TEST_F(SchemaDiff, ExcludingAColumnNeedsAReloadOnlyWhereADropKeepsItsValues) {
  state = loaded();
  excluded = {{2, "body"}};
  DesiredTable now = desired();
  EXPECT_EQ(reason_to_reload(state, now), std::nullopt);
  now.drop_keeps_values = true;
  EXPECT_EQ(reason_to_reload(state, now), "the stored values of the excluded column body must go");
}

TEST_F(SchemaDiff, SortAndPartitionColumnsMustComeWithDeletes) {
  settings.order_by = {{"n", "id"}};
  EXPECT_THROW(static_cast<void>(desired()), Error);
  settings.order_by.reset();
  settings.partition_by = "intDiv(`n`, 10)";
  EXPECT_THROW(static_cast<void>(desired()), Error);
  table.leaves[0].full_identity = true;
  EXPECT_TRUE(desired().spec.columns[2].locates);
  settings.order_by = {{"n"}};
  EXPECT_THROW(static_cast<void>(desired()), Error);
}

}  // namespace
}  // namespace walferry
