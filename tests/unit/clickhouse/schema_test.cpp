#include "clickhouse/client/sql.h"
#include "clickhouse/ddl/column_changes.h"
#include "clickhouse/table_reader.h"
#include "clickhouse/unified/shared_columns.h"
#include "specs.h"

namespace walferry::clickhouse {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::StartsWith;

std::string default_type(const Type& type, const Features& features = {}) {
  return choose_type(spec_with({{.name = "v", .type = type, .nullable = false}}), 1, features)
      .text();
}

std::string widened(std::string_view base, std::string_view other) {
  const auto both = widen(parse_type(base).value(), parse_type(other).value());
  return both ? both->text() : "none";
}

StoredColumns columns_of(const TableSpec& spec) {
  return design_table(spec, {}).columns;
}

TableSpec member_spec(const std::string& source, Kind kind) {
  TableSpec spec = spec_with({{.name = "v", .type = {kind}}});
  spec.record_source = source;
  return spec;
}

std::vector<std::string> widening(const TableSpec& spec, const TableSpec& table,
                                  const TableSpec& other) {
  return plan_widening(spec, design_table(spec, {}), columns_of(table),
                       {make_member(other, design_table(other, {}))});
}

TEST(Sql, KeepsNamesAndValuesAsData) {
  EXPECT_EQ(identifier("a`b\\\n"), R"(`a\`b\\\x0a`)");
  EXPECT_EQ(literal(std::string_view("'\0", 2)), R"('\'\x00')");
  EXPECT_EQ(literal(Version{1, 2}), "toUInt128('18446744073709551618')");
}

TEST(Types, NumericsAreDecimalWhereEveryValueFits) {
  EXPECT_EQ(default_type({Kind::kNumeric, false, 76, 2}), "Decimal(76, 2)");
  EXPECT_EQ(default_type({Kind::kNumeric, false, 5, -2}), "Decimal(7, 0)");
  EXPECT_EQ(default_type({Kind::kNumeric, false, 3, 5}), "Decimal(5, 5)");
  EXPECT_EQ(default_type({Kind::kNumeric, false, 76, -1}), "String");
  EXPECT_EQ(default_type({Kind::kNumeric}), "String");
}

TEST(Types, TimeIsTextOnAServerWithNoTypeForIt) {
  EXPECT_EQ(default_type({Kind::kTime}), "Time64(6)");
  EXPECT_EQ(default_type({Kind::kTime}, {.time_type = false}), "String");
}

TEST(Types, AreReadOnlyInTheFormsThatAreWritten) {
  for (const char* text : {"Array(LowCardinality(Nullable(String)))", "Nullable(Decimal(9, 0))",
                           "DateTime64(3, 'America/Port-au-Prince')", "UInt16"}) {
    EXPECT_EQ(parse_type(text).value().text(), text);
  }
  for (const char* text : {"", "Decimal(77, 0)", "Decimal(2, 3)", "Decimal(9)", "DateTime64(10)",
                           "DateTime64(3, 'a'b')", "Nullable(Array(Int8))", "Array(Array(Int8))"}) {
    EXPECT_FALSE(parse_type(text)) << text;
  }
}

TEST(Types, WidenOnlyWithoutLoss) {
  EXPECT_EQ(widened("Int16", "Nullable(Int64)"), "Nullable(Int64)");
  EXPECT_EQ(widened("Int32", "UInt32"), "Int64");
  EXPECT_EQ(widened("Int64", "UInt64"), "Decimal(20, 0)");
  EXPECT_EQ(widened("Int64", "Decimal(5, 2)"), "Decimal(21, 2)");
  EXPECT_EQ(widened("Float64", "Float32"), "Float64");
  EXPECT_EQ(widened("LowCardinality(String)", "String"), "LowCardinality(String)");
  EXPECT_EQ(widened("Decimal(76, 0)", "Decimal(2, 1)"), "none");
  EXPECT_EQ(widened("Int64", "Float64"), "none");
  EXPECT_EQ(widened("Array(Int8)", "Int8"), "none");
}

TEST(Design, RefusesNamesThatCannotWork) {
  for (const std::string name : {"_version", "_row_exists"}) {
    EXPECT_THAT(refusal_of([&] { return design_table(spec_with({{.name = name}}), {}); }),
                AllOf(HasSubstr(name), HasSubstr("column_names")));
  }
  TableSpec nested = spec_with(
      {{.name = "a.x", .type = {Kind::kText, true}}, {.name = "a.y", .type = {Kind::kText, true}}});
  nested.native_arrays = true;
  EXPECT_THAT(refusal_of([&] { return design_table(nested, {}); }), HasSubstr("Nested"));
}

TEST(ColumnChanges, AreWhatIsLeftToDo) {
  const TableSpec from = spec_with({{.name = "a", .nullable = false}, {.name = "b"}});
  TableSpec to = from;
  to.columns[1].name = "c";
  to.columns[1].nullable = true;
  to.columns[2] = {.id = 4, .name = "d", .type = {Kind::kInt16}, .backfill = "7"};

  const ColumnChanges changes = plan_column_changes(from, to, columns_of(from), {}).value();
  EXPECT_THAT(changes.additions,
              ElementsAre("MODIFY COLUMN `a` Nullable(String)",
                          "ADD COLUMN `d` Nullable(Int16) DEFAULT CAST('7' AS Int16) COMMENT "
                          "'walferry column 4' AFTER `a`"));
  EXPECT_THAT(changes.renames,
              ElementsAre("RENAME COLUMN `a` TO `c`, ADD COLUMN `a` Nullable(String) ALIAS `c` "
                          "COMMENT 'walferry old name'"));
  EXPECT_THAT(changes.drops, ElementsAre("b"));

  StoredColumns done = columns_of(to);
  EXPECT_TRUE(plan_column_changes(from, to, done, {}).value().empty());
  done.push_back({"a", "Nullable(String)", "ALIAS c", std::string(kOldName)});
  EXPECT_THAT(plan_column_changes(from, to, done, {}).value().drops, ElementsAre("a"));
}

TEST(ColumnChanges, WidenWhereEveryValueStays) {
  const auto additions = [](const Type& before, const Type& after, const Type& stored) {
    const auto spec = [](const Type& type) {
      return spec_with({{.name = "v", .type = type, .nullable = false}});
    };
    const auto changes =
        plan_column_changes(spec(before), spec(after), columns_of(spec(stored)), {});
    return changes ? changes->additions : std::vector<std::string>{"reload"};
  };
  const auto numeric = [](int precision) { return Type{Kind::kNumeric, false, precision, 2}; };
  EXPECT_THAT(additions(numeric(10), numeric(12), numeric(10)),
              ElementsAre("MODIFY COLUMN `v` Decimal(12, 2)"));
  EXPECT_THAT(additions({Kind::kInt16}, {Kind::kInt64}, {Kind::kInt16}),
              ElementsAre("MODIFY COLUMN `v` Int64"));
  EXPECT_THAT(additions(numeric(10), numeric(12), numeric(12)), IsEmpty());
  EXPECT_THAT(additions(numeric(10), numeric(12), numeric(8)), ElementsAre("reload"));
  EXPECT_THAT(additions(numeric(10), numeric(0), numeric(10)), ElementsAre("reload"));
  EXPECT_THAT(additions({Kind::kFloat32}, {Kind::kFloat64}, {Kind::kFloat32}),
              ElementsAre("reload"));
  EXPECT_THAT(additions({Kind::kText}, {Kind::kJson}, {Kind::kText}), ElementsAre("reload"));

  const TableSpec narrow_key = spec_with({});
  EXPECT_FALSE(
      plan_column_changes(narrow_key, spec_with({}, Kind::kInt64), columns_of(narrow_key), {}));
}

TEST(KeyBounds, ApplyOnlyWhereTheyCompareAsAtTheSource) {
  const auto condition = [](Kind key, const KeyBound& bound) {
    return bound_condition(target_for(spec_with({{.name = "v", .type = {key}}}, key)), bound)
        .value_or("none");
  };
  EXPECT_EQ(
      condition(Kind::kInt32, {1, {}, "-5", "7"}),
      "`id` IS NOT NULL AND (`id`) >= (CAST('-5' AS Int32)) AND (`id`) < (CAST('7' AS Int32))");
  EXPECT_EQ(condition(Kind::kText, {1, {"a'", "b"}}), R"(`id` IN ('a\'', 'b'))");
  EXPECT_THAT(condition(Kind::kUuid, {1, {}, "80000000-0000-0000-0000-000000000000"}),
              HasSubstr("toString(`id`) >="));
  EXPECT_EQ(condition(Kind::kText, {1, {}, "a", "m"}), "none");
  EXPECT_EQ(condition(Kind::kDate, {1, {}, "2026-01-01", "infinity"}), "none");
  EXPECT_EQ(condition(Kind::kFloat64, {1, {"1"}}), "none");
  EXPECT_EQ(condition(Kind::kInt32, {2, {"1"}}), "none");
}

TEST(ColumnChanges, LeaveToAReloadWhatWouldBeWrongInPlace) {
  const TableSpec from = spec_with({});
  TableSpec renamed_key = from;
  renamed_key.columns[0].name = "key";
  EXPECT_FALSE(plan_column_changes(from, renamed_key, columns_of(from), {}));

  const TableSpec added = spec_with({{.name = "d", .type = {Kind::kDate}, .backfill = "infinity"}});
  EXPECT_FALSE(plan_column_changes(from, added, columns_of(from), {}));

  const TableSpec earlier = spec_with({{.name = "v"}});
  TableSpec added_again = earlier;
  added_again.columns[1].id = 9;
  EXPECT_FALSE(plan_column_changes(from, added_again, columns_of(earlier), {}));
}

TEST(ColumnChanges, NoticeWhatALateStatementHasDone) {
  const TableSpec spec = spec_with({{.name = "v", .type = {Kind::kInt32}}});
  const auto plan_with = [&](const StoredColumn& column, bool numbered = true) {
    StoredColumns actual = columns_of(spec);
    actual[1] = column;
    return plan_column_changes(spec, spec, actual, {}, numbered);
  };
  EXPECT_TRUE(plan_with({"v", "Nullable(Int64)", "", "the user's words"}));
  EXPECT_FALSE(plan_with({"w", "Nullable(Int32)", "", "walferry column 2"}));
  EXPECT_FALSE(plan_with({"v", "Nullable(Int16)", "", "walferry column 2"}));
  EXPECT_FALSE(plan_with({"v", "Int32", "", "walferry column 2"}));
  EXPECT_FALSE(plan_with({"v", "Nullable(Int32)", "", ""}));
  EXPECT_FALSE(plan_with({"v", "Nullable(Int32)", "", "walferry column 7"}));
  EXPECT_TRUE(plan_with({"v", "Nullable(Int32)", "", "walferry column 7"}, false));

  const TableSpec fewer = spec_with({});
  EXPECT_THAT(plan_column_changes(fewer, fewer, columns_of(spec), {}).value().drops,
              ElementsAre("v"));
}

TEST(SharedColumns, TwoWideningsOfOneColumnExcludeEachOther) {
  const TableSpec narrow = member_spec("eu", Kind::kInt16);
  const auto first = widening(member_spec("jp", Kind::kInt32), narrow, narrow);
  const auto second = widening(member_spec("us", Kind::kInt64), narrow, narrow);
  EXPECT_THAT(first,
              ElementsAre(StartsWith("ADD CONSTRAINT"), "MODIFY COLUMN `v` Nullable(Int32)"));
  EXPECT_THAT(second, ElementsAre(first.at(0), "MODIFY COLUMN `v` Nullable(Int64)"));
  EXPECT_THAT(widening(narrow, member_spec("us", Kind::kInt64), narrow), IsEmpty());
}

TEST(SharedColumns, AColumnIsReplacedOnlyOnceNobodyUsesIt) {
  const TableSpec number = member_spec("us", Kind::kInt32);
  const TableSpec text = member_spec("jp", Kind::kText);
  EXPECT_THAT(refusal_of([&] { return widening(text, number, number); }),
              HasSubstr(R"(String in "jp" and Int32 in "us")"));
  EXPECT_THAT(widening(text, number, member_spec("us", Kind::kText)),
              ElementsAre(StartsWith("ADD CONSTRAINT"),
                          StartsWith("MODIFY COLUMN `v` Nullable(String) COMMENT")));
}

TEST(SharedColumns, AreConvertedOnlyWhereThatCannotFail) {
  const auto step = [](Kind from, Kind to) {
    return widening(member_spec("jp", to), member_spec("us", from), member_spec("us", to)).at(1);
  };
  EXPECT_THAT(step(Kind::kText, Kind::kDate), HasSubstr("Nullable(Date32)"));
  EXPECT_THAT(step(Kind::kInt32, Kind::kBool), HasSubstr("Nullable(Bool)"));
  EXPECT_THAT(step(Kind::kFloat64, Kind::kInt32), HasSubstr("Nullable(String)"));
  EXPECT_THAT(step(Kind::kText, Kind::kBool), StartsWith("DROP COLUMN"));
}

TEST(Records, ReadWhatTheyWrite) {
  const Marker marker{Role::kUnified, "1", "a\"\\/b", "key (`id`)", "1,1",
                      "hk",           "2", "1-9999",  "Time64"};
  EXPECT_EQ(parse_marker(format_marker(marker)), marker);
  for (const char* comment : {"", "orders", R"({"walferry":)", R"({"walferry":7,"id":"1"})"}) {
    EXPECT_EQ(parse_marker(comment), Marker{}) << comment;
  }
  const TableSpec spec = member_spec("jp", Kind::kMoney);
  Member member = make_member(spec, design_table(spec, {}));
  member.floor = {UINT64_MAX, 1};
  member.columns[0].mark = "m";
  member.columns[1].stored = parse_type("Time64(6)");
  EXPECT_EQ(parse_member(format_member(member)), member);
}

}  // namespace
}  // namespace walferry::clickhouse
