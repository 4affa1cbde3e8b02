#include "stream/binding.h"

#include <gtest/gtest.h>

#include "../plan/sample_table.h"
#include "plan/schema_diff.h"
#include "write/write_request.h"

namespace walferry {
namespace {

using postgres::Field;
using postgres::RowChange;

constexpr Field kNull{Field::State::kNull, {}};
constexpr Field kUnchanged{Field::State::kUnchanged, {}};

constexpr Field text(std::string_view value) {
  return {Field::State::kText, value};
}

RowChange update(std::vector<Field> before, std::vector<Field> after) {
  return {RowChange::Operation::kUpdate, SampleTable::kOid, std::move(before), std::move(after)};
}

class BindingTest : public testing::Test, public SampleTable {
 public:
  [[nodiscard]] Binding binding() const {
    return {std::make_shared<const Route>(
                Route{nullptr, 0, 0, 0, state.spec, state.shape, state.earlier_layouts}),
            relation};
  }
  [[nodiscard]] Chunk rows_of(const RowChange& change) const {
    const Binding bound = binding();
    EXPECT_EQ(bound.misfit({800}, change, nullptr), std::nullopt);
    Chunk chunk{nullptr, bound.columns(), RowBatch(bound.columns()->size())};
    bound.add({800, 700}, change, chunk);
    return chunk;
  }

  TableRecord state = loaded();
  postgres::Relation relation{
      kOid,
      {"public", "t"},
      {{"id", kInt, -1, true}, {"body", kText, -1, false}, {"n", kInt, -1, false}}};
};

TEST_F(BindingTest, AKeyChangeDeletesTheOldKeyAtALowerVersion) {
  const Chunk chunk = rows_of(update({text("1"), kNull, kNull}, {text("2"), text("b"), text("3")}));
  ASSERT_EQ(chunk.rows.rows(), 2U);
  EXPECT_TRUE(chunk.rows.deleted(0));
  EXPECT_EQ(chunk.rows.cell(0, 0), "1");
  EXPECT_LT(chunk.rows.version(0), chunk.rows.version(1));
  EXPECT_EQ(chunk.rows.cell(1, 0), "2");
}

TEST_F(BindingTest, AnUnchangedValueComesFromTheOldRowOrIsLeftToBeRead) {
  const std::vector<Field> after = {text("1"), kUnchanged, text("4")};
  const Chunk full = rows_of(update({text("1"), text("large"), text("3")}, after));
  ASSERT_EQ(full.rows.rows(), 1U);
  EXPECT_EQ(full.rows.cell(0, 1), "large");
  EXPECT_TRUE(full.unknown.empty());

  const Chunk key_only = rows_of(update({text("1"), kNull, kNull}, after));
  ASSERT_EQ(key_only.unknown.size(), 1U);
  EXPECT_EQ(key_only.unknown[0].column, 1U);
}

TEST_F(BindingTest, RowsFromBeforeDdlTakeTheNewShape) {
  table.columns.erase(table.columns.begin() + 1);
  table.columns[1].name = "renamed";
  add("tier", kText).backfill = "basic";
  take_up(state, desired(), 900);

  const RowChange change = update({}, {text("1"), text("dropped"), text("3")});
  const Chunk chunk = rows_of(change);
  const RowBatch shaped = reshape(chunk.rows, *chunk.columns, state.spec);
  EXPECT_EQ(shaped.cell(0, 1), "3");
  EXPECT_EQ(shaped.cell(0, 2), "basic");
  EXPECT_NE(binding().misfit({900}, change, nullptr), std::nullopt);
}

TEST_F(BindingTest, WhatTheCatalogDoesNotExplainIsAMisfit) {
  const RowChange plain = update({}, {text("1"), kNull, text("3")});
  EXPECT_EQ(binding().misfit({800}, update({}, {text("1"), kNull, kNull}), nullptr),
            "n was nullable for a while");
  relation.attributes[0].identity = false;
  EXPECT_NE(binding().misfit({800}, plain, nullptr), std::nullopt);
  relation.attributes[0] = {"id", kText, -1, true};
  EXPECT_NE(binding().misfit({800}, plain, nullptr), std::nullopt);
}

}  // namespace
}  // namespace walferry
