#include "bigquery/ddl/text_keys.h"

#include "fixtures.h"

namespace walferry::bigquery {
namespace {

TableSpec keyed_by_bytes(const std::string& type_override = "") {
  TableSpec spec{{"shop", "t"}, "main/src", {column(1, "id", Kind::kBytes, type_override)}, {0}};
  spec.columns[0].type.name = "bytea";
  spec.native_types = true;
  return spec;
}

Scalar key_scalar(const Generation& generation) {
  return generation.members.back().columns.front().field.type.scalar;
}

class BytesKey : public testing::Test {
 protected:
  const TableName first_{"shop", "first"};
  const TableName second_{"shop", "second"};
  Manifest manifest_;
};

TEST_F(BytesKey, IsBytesAndDoesNotCluster) {
  std::ignore = admit(manifest_, keyed_by_bytes(), first_);
  EXPECT_EQ(key_scalar(manifest_.live), Scalar::kBytes);
  EXPECT_THAT(manifest_.live.clustering, testing::IsEmpty());
}

// The override gives the very manifest that the default once gave.
TEST_F(BytesKey, ThatIsStoredAsTextStaysSoUntilItIsAskedOtherwise) {
  std::ignore = admit(manifest_, keyed_by_bytes("STRING"), first_);
  TableSpec spec = keyed_by_bytes();
  EXPECT_TRUE(is_evolved(manifest_, first_, spec));
  const RowFormat format = row_format(spec, manifest_.live.members.front()).value();
  EXPECT_EQ(format.slots.front().field.type.scalar, Scalar::kString);
  EXPECT_EQ(with_text_keys(spec, format), keyed_by_bytes("STRING"));
  EXPECT_EQ(admit(manifest_, spec, second_), first_);

  spec.columns.push_back(column(2, "part", Kind::kInt64));
  spec.key.push_back(1);
  EXPECT_EQ(admit(manifest_, spec, second_), second_);
  EXPECT_EQ(key_scalar(manifest_.pending.value()), Scalar::kString);
  EXPECT_EQ(admit(manifest_, keyed_by_bytes("BYTES"), second_), second_);
  EXPECT_EQ(key_scalar(manifest_.pending.value()), Scalar::kBytes);
}

TEST_F(BytesKey, OfANewMemberIsAsTheUnifiedTableHasIt) {
  for (const std::string type_override : {"", "STRING"}) {
    Manifest manifest;
    TableSpec spec = keyed_by_bytes(type_override);
    spec.record_source = "a";
    std::ignore = admit(manifest, spec, first_);
    spec = keyed_by_bytes();
    spec.record_source = "b";
    EXPECT_EQ(admit(manifest, spec, second_), first_);
    EXPECT_EQ(key_scalar(manifest.live), type_override.empty() ? Scalar::kBytes : Scalar::kString);
  }
}

}  // namespace
}  // namespace walferry::bigquery
