#include "bigquery/client/schema_lag.h"

#include <gmock/gmock.h>

#include "base/each_of.h"

namespace walferry::bigquery {
namespace {

using std::chrono::minutes;
using testing::ElementsAre;

// One row of the fields a, b and c, with a value in those whose numbers are given.
Shipment row_with(std::initializer_list<int> numbers) {
  std::string row;
  for (const int number : numbers) row += {static_cast<char>(number << 3), '\1'};
  return {.fields = {{"a"}, {"b"}, {"c"}}, .requests = {{.rows = {row}}}};
}

class Lag : public testing::Test {
 protected:
  std::vector<std::string> described(const Shipment& shipment, minutes after = {}) {
    return each_of(lag_.described(table_, shipment, start_ + after), &Field::name);
  }
  bool leave_out_nulls(const Shipment& shipment) {
    return lag_.leave_out_nulls(table_, shipment, lag_.described(table_, shipment, start_), start_);
  }
  Clock::duration refuse(minutes after) {
    return lag_.refused(table_, row_with({1}), start_ + after);
  }
  void store() { lag_.stored(table_, row_with({1}), start_); }
  bool is_refused(const std::string& table, const Shipment& shipment) {
    return lag_.is_refused({table_.space, table}, shipment, start_);
  }

 private:
  const TableName table_{"shop", "t"};
  const Clock::time_point start_ = Clock::now();
  SchemaLag lag_;
};

TEST_F(Lag, LeavesOutTheFieldsThatAreNullThroughout) {
  EXPECT_THAT(described(row_with({1})), ElementsAre("a", "b", "c"));
  EXPECT_TRUE(leave_out_nulls(row_with({1})));
  EXPECT_THAT(described(row_with({1})), ElementsAre("a", "", ""));
  EXPECT_FALSE(leave_out_nulls(row_with({1})));
}

TEST_F(Lag, NeverLeavesOutAValue) {
  ASSERT_TRUE(leave_out_nulls(row_with({1})));
  EXPECT_THAT(described(row_with({1, 3})), ElementsAre("a", "", "c"));
  EXPECT_THAT(described(row_with({1})), ElementsAre("a", "", "c"));
}

TEST_F(Lag, DescribesAllFieldsAgainAfterAWhile) {
  ASSERT_TRUE(leave_out_nulls(row_with({1})));
  EXPECT_THAT(described(row_with({1}), minutes(3)), ElementsAre("a", "b", "c"));
}

TEST_F(Lag, CountsFromTheFirstOfTheRefusalsInARow) {
  EXPECT_EQ(refuse(minutes(0)), minutes(0));
  EXPECT_EQ(refuse(minutes(2)), minutes(2));
  EXPECT_EQ(refuse(minutes(4)), minutes(4));
  store();
  EXPECT_EQ(refuse(minutes(5)), minutes(0));
  EXPECT_EQ(refuse(minutes(9)), minutes(0));
}

TEST_F(Lag, BelongsToOneTableAndItsFields) {
  refuse(minutes(0));
  Shipment narrower = row_with({1});
  narrower.fields.pop_back();
  EXPECT_TRUE(is_refused("t", row_with({2})));
  EXPECT_FALSE(is_refused("t", narrower));
  EXPECT_FALSE(is_refused("u", row_with({1})));
}

}  // namespace
}  // namespace walferry::bigquery
