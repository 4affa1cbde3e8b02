#include "bigquery/ddl/manifest_edits.h"

#include "bigquery/ddl/names.h"
#include "bigquery/ddl/partitioning.h"
#include "bigquery/ddl/succession.h"
#include "bigquery/member_rows.h"
#include "fixtures.h"

namespace walferry::bigquery {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::MatchesRegex;

TableName first_table() {
  return {"shop", "first"};
}
TableName second_table() {
  return {"shop", "second"};
}

TableSpec member_spec(const std::string& source, const std::vector<Column>& others) {
  TableSpec spec = spec_with(others);
  spec.record_source = source;
  spec.owner = "main/" + source;
  return spec;
}

Manifest admitting(const std::vector<TableSpec>& specs) {
  Manifest manifest;
  for (const TableSpec& spec : specs)
    EXPECT_EQ(admit(manifest, spec, first_table()), first_table());
  return manifest;
}

TEST(Names, LegalOnesStayAndOthersStayDistinct) {
  EXPECT_EQ(view_name({"eu-1", "größe 1-a"}), (TableName{"eu_1", "größe 1-a"}));
  EXPECT_EQ(view_name({"d", "a.b"}).table, "a_b_108bf50c");
  EXPECT_EQ(column_name("50% <b>"), "50% <b>");
  EXPECT_NE(column_name("a.b"), column_name("a/b"));
  EXPECT_THAT(column_name("_Partition1"), MatchesRegex("c_Partition1_[0-9a-f]{8}"));
  EXPECT_THAT(column_name("$file"), MatchesRegex("c_file_[0-9a-f]{8}"));
  EXPECT_LE(column_name(std::string(400, 'x')).size(), 300U);
  EXPECT_THAT(column_names(spec_with({column(2, "É", Kind::kText), column(3, "é", Kind::kText)})),
              ElementsAre("id", testing::StartsWith("É_"), "é"));
}

TEST(Names, TextIsQuotedAndVersionsSortAsText) {
  EXPECT_EQ(quote_text("a'\\\n`"), R"('a\'\\\x0a`')");
  EXPECT_LT(format_version({0xF, 0xFF}), format_version({0x10, 0}));
  const Version version = Version::at(Version::kLastEpoch, 0xABCDEF, 12);
  EXPECT_EQ(parse_version(format_version(version)), version);
  EXPECT_THAT([] { std::ignore = parse_version("1/2"); }, fails_with(Fault::kRejected, "1/2"));
}

TEST(Types, ANumericGetsTheNarrowestTypeThatHoldsIt) {
  const auto type_for = [](int precision, int scale) {
    TableSpec spec = spec_with({});
    spec.columns[0].type = {Kind::kNumeric, false, precision, scale};
    return type_name(storage_of(spec, 0).type);
  };
  EXPECT_EQ(type_for(38, 9), "NUMERIC");
  EXPECT_EQ(type_for(30, 0), "BIGNUMERIC");
  EXPECT_EQ(type_for(20, -10), "BIGNUMERIC");
  EXPECT_EQ(type_for(2, 10), "BIGNUMERIC");
  EXPECT_EQ(type_for(39, 0), "STRING");
  EXPECT_EQ(type_for(40, 39), "STRING");
  EXPECT_EQ(type_for(0, 0), "STRING");
}

TEST(ManifestEdits, AReloadIsInPlaceUnlessAColumnGoesOrChangesType) {
  const TableSpec spec = spec_with({column(2, "v", Kind::kInt32)});
  const auto table_for = [&](const std::vector<Column>& columns) {
    Manifest manifest = admitting({spec});
    return admit(manifest, spec_with(columns), second_table());
  };
  EXPECT_EQ(table_for({column(2, "v", Kind::kInt64), column(3, "w", Kind::kText)}), first_table());
  EXPECT_EQ(table_for({column(2, "v", Kind::kText)}), second_table());
  EXPECT_EQ(table_for({}), second_table());
}

TEST(ManifestEdits, ASwapCanBeRepeated) {
  Manifest manifest = admitting({spec_with({column(2, "v", Kind::kInt32)})});
  const TableSpec spec = spec_with({});
  ASSERT_EQ(admit(manifest, spec, second_table()), second_table());
  EXPECT_THAT(view_query("p", manifest), HasSubstr("FROM `p.shop.first`"));
  for (int attempt = 0; attempt < 2; ++attempt)
    expose_table(manifest, second_table(), spec, {{5, 0}}, 0);
  EXPECT_THAT(view_query("p", manifest), HasSubstr("FROM `p.shop.second`"));
  EXPECT_THAT(manifest.discarded, ElementsAre(first_table()));
}

TEST(ManifestEdits, ATableThatIsBeingLoadedIsAlteredUnseen) {
  Manifest manifest = admitting({spec_with({column(2, "v", Kind::kInt32)})});
  const TableSpec spec = spec_with({});
  ASSERT_EQ(admit(manifest, spec, second_table()), second_table());
  const Generation live = manifest.live;
  TableSpec more = spec_with({column(3, "w", Kind::kInt32)});
  more.columns[1].backfill = "7";
  EXPECT_FALSE(is_evolved(manifest, second_table(), more));
  ASSERT_TRUE(evolve(manifest, second_table(), spec, more));
  EXPECT_TRUE(is_evolved(manifest, second_table(), more));
  EXPECT_EQ(manifest.live, live);
  expose_table(manifest, second_table(), more, {{5, 0}}, 0);
  EXPECT_THAT(view_query("p", manifest), HasSubstr("IF(r.`_last_column` < 3, 7, r.`w`) AS `w`"));
  EXPECT_FALSE(evolve(manifest, first_table(), spec, spec));
}

TEST(ManifestEdits, ANumberWidensInPlaceWhileItsFieldHoldsIt) {
  const auto numeric = [](int precision) {
    return spec_with({{.id = 2, .name = "v", .type = {Kind::kNumeric, false, precision, 2}}});
  };
  Manifest manifest = admitting({numeric(10)});
  EXPECT_TRUE(evolve(manifest, first_table(), numeric(10), numeric(12)));
  EXPECT_FALSE(evolve(manifest, first_table(), numeric(12), numeric(40)));
}

TEST(Bounds, ApplyOnlyWhereTheStoredTypeComparesAsTheSourceDoes) {
  const auto sql = [](Kind kind, const KeyBound& bound) {
    TableSpec spec = spec_with({column(2, "v", Kind::kInt32)});
    spec.columns[0].type.kind = kind;
    const Manifest manifest = admitting({spec});
    return bound_sql(spec, row_format(spec, manifest.live.members[0]).value(), bound)
        .value_or("none");
  };
  EXPECT_EQ(sql(Kind::kInt32, {1, {}, "-1", "5"}), " AND r.`id` >= (-1) AND r.`id` < (5)");
  EXPECT_EQ(sql(Kind::kDate, {1, {}, {}, "1970-01-03"}), " AND r.`id` < (DATE_FROM_UNIX_DATE(2))");
  EXPECT_EQ(sql(Kind::kText, {1, {"a'", "b"}}), R"( AND r.`id` IN ('a\'', 'b'))");
  EXPECT_EQ(sql(Kind::kText, {1, {}, "a", "b"}), "none");
  EXPECT_EQ(sql(Kind::kNumeric, {1, {"1.0"}}), "none");
  EXPECT_EQ(sql(Kind::kDate, {1, {}, "2020-01-01", "infinity"}), "none");
  EXPECT_EQ(sql(Kind::kInt32, {2, {"1"}}), "none");
}

TEST(ManifestEdits, StalenessBeginsOneIntervalAfterASwap) {
  Manifest manifest = admitting({spec_with({column(2, "v", Kind::kInt32)})});
  TableSpec spec = spec_with({});
  spec.max_staleness_seconds = 900;
  expose_table(manifest, admit(manifest, spec, second_table()), spec, {{5, 0}}, 1000);
  allow_staleness(manifest, second_table(), spec, 1899);
  EXPECT_EQ(manifest.live.max_staleness, 0);
  allow_staleness(manifest, second_table(), spec, 1900);
  EXPECT_EQ(manifest.live.max_staleness, 900);
}

TEST(ManifestEdits, AFloorIsInTheViewUntilItsRowsAreGoneAndEndsStaleness) {
  TableSpec spec = spec_with({});
  spec.max_staleness_seconds = 900;
  Manifest manifest = admitting({spec});
  const auto filters = [&] { return view_query("p", manifest).find("WHERE") != std::string::npos; };
  expose_table(manifest, first_table(), spec, {{1, 0}, true}, 1000);
  EXPECT_FALSE(filters());
  EXPECT_EQ(manifest.live.max_staleness, 900);
  expose_table(manifest, first_table(), spec, {{2, 0}}, 2000);
  EXPECT_EQ(manifest.live.max_staleness, 0);
  note_swept(manifest.live, "", {1, 0}, 2001);
  EXPECT_TRUE(filters());
  note_swept(manifest.live, "", {2, 0}, 2002);
  EXPECT_FALSE(filters());
  EXPECT_FALSE(is_staleness_due(manifest, first_table(), spec, 2901));
  EXPECT_TRUE(is_staleness_due(manifest, first_table(), spec, 2902));
}

TEST(ManifestEdits, AMoveKeepsTheIdAndGoesOnOnlyAtTheSameFloor) {
  const TableSpec spec = spec_with({});
  Manifest manifest = admitting({spec});
  expose_table(manifest, first_table(), spec, {{1, 0}}, 0);
  begin_move(manifest, {"shop", "abandoned"});
  expose_table(manifest, first_table(), spec, {{2, 0}}, 0);
  begin_move(manifest, second_table());
  begin_move(manifest, {"shop", "unused"});
  expose_table(manifest, second_table(), spec, {}, 0);
  EXPECT_EQ(manifest.find(first_table())->table, second_table());
  EXPECT_THAT(manifest.discarded, ElementsAre(TableName{"shop", "abandoned"}, first_table()));
}

TEST(ManifestEdits, TheNameOfADroppedFieldIsNotUsedAgain) {
  Manifest manifest = admitting({member_spec("jp", {})});
  manifest.live.dropped = {"v"};
  ASSERT_EQ(admit(manifest, member_spec("us", {column(2, "V", Kind::kText)}), {}), first_table());
  EXPECT_THAT(view_query("p", manifest), HasSubstr("r.`V_2` AS `V`"));
}

TEST(Partitioning, IsWrittenAsInBigQuery) {
  const auto read = [](const std::string& expression) {
    TableSpec spec = spec_with({column(2, "at", Kind::kTimestampTz), column(3, "d", Kind::kDate)});
    spec.partition_by = expression;
    const Manifest manifest = admitting({spec});
    return partitioning_sql(define_table(manifest.kind, manifest.live));
  };
  EXPECT_EQ(read("D"), "`d`");
  EXPECT_EQ(read("date( `at` )"), "TIMESTAMP_TRUNC(`at`, DAY)");
  EXPECT_EQ(read("DATE_TRUNC(d, month)"), "DATE_TRUNC(`d`, MONTH)");
  EXPECT_EQ(read("RANGE_BUCKET(id, GENERATE_ARRAY(-5, 100, 10))"),
            "RANGE_BUCKET(`id`, GENERATE_ARRAY(-5, 100, 10))");
  for (const char* wrong : {"id", "?", "date(?)", "toYYYYMM(d)", "DATE_TRUNC(d, HOUR)", "other",
                            "DATE_TRUNC(d, WEEK)", "RANGE_BUCKET(id, GENERATE_ARRAY(0, 9, 0))"}) {
    EXPECT_THAT([&] { read(wrong); }, fails_with(Fault::kConfig, "partition_by")) << wrong;
  }
}

// The forebears of the field `field` in a table that is loaded in place of another.
std::vector<std::string> forebears(const std::vector<Column>& before,
                                   const std::vector<Column>& after, const std::string& field) {
  Manifest next = admitting({spec_with(after)});
  next.live.table = second_table();
  std::vector<std::string> names;
  for (const Heir& heir : heirs_of(admitting({spec_with(before)}).live, next.live)) {
    if (heir.field == field) names.push_back(heir.forebear);
  }
  return names;
}

TEST(Succession, FollowsAColumnThroughRenamesButNotThroughRenumbering) {
  const auto text = [](ColumnId id, const char* name) { return column(id, name, Kind::kText); };
  EXPECT_THAT(forebears({text(2, "a")}, {text(2, "b")}, "b"), ElementsAre("a"));
  EXPECT_THAT(forebears({text(2, "a")}, {text(3, "a")}, "a"), ElementsAre("a"));
  EXPECT_THAT(forebears({text(2, "a"), text(3, "b")}, {text(2, "b"), text(3, "a")}, "b"),
              ElementsAre("a", "b"));
  EXPECT_THAT(forebears({text(3, "a"), text(4, "b")}, {text(2, "a"), text(3, "b")}, "b"),
              ElementsAre("b"));
}

TEST(Succession, AFilterFollowsItsFields) {
  const std::vector<std::string> fields{"a", "date", "gone"};
  const std::vector<Heir> heirs{{"b", "a"}, {"_exact", "a", true}, {"date", "date"}};
  EXPECT_EQ(filter_for_heirs("A = 'a' AND DATE(`a`) = date -- gone", fields, heirs),
            "`b` = 'a' AND DATE(`b`) = date -- gone");
  EXPECT_EQ(filter_for_heirs("gone IS NULL", fields, heirs), std::nullopt);
  EXPECT_EQ(filter_for_heirs("a IN (SELECT a FROM x.y)", fields, heirs), std::nullopt);
}

TEST(ManifestEdits, AColumnAddedAgainDoesNotShowItsOldValues) {
  const TableSpec before = spec_with({column(2, "v", Kind::kInt32)});
  const TableSpec after = spec_with({column(3, "v", Kind::kInt32)});
  Manifest manifest = admitting({before});
  ASSERT_TRUE(evolve(manifest, first_table(), before, spec_with({})));
  for (int attempt = 0; attempt < 2; ++attempt) {
    ASSERT_TRUE(evolve(manifest, first_table(), spec_with({}), after));
  }
  EXPECT_THAT(view_query("p", manifest), HasSubstr("r.`v_2` AS `v`"));
}

TEST(ManifestEdits, ColumnsWhosePlainNamesAreEqualGetFieldsOfTheirOwn) {
  const Manifest manifest = admitting({member_spec(
      "jp", {column(2, "record source", Kind::kText), column(3, "Record-Source", Kind::kText)})});
  EXPECT_THAT(view_query("p", manifest), HasSubstr("r.`record_source_2` AS `record source`"));
  EXPECT_THAT(view_query("p", manifest), HasSubstr("r.`Record_Source_3` AS `Record-Source`"));
}

TEST(ManifestEdits, ADefaultThatDoesNotFitNeedsAReload) {
  TableSpec after = spec_with({column(2, "day", Kind::kDate)});
  after.columns[1].backfill = "infinity";
  Manifest manifest = admitting({spec_with({})});
  const Manifest before = manifest;
  EXPECT_FALSE(evolve(manifest, first_table(), spec_with({}), after));
  EXPECT_EQ(manifest, before);
}

TEST(ManifestEdits, AMemberThatWidensAColumnKeepsShowingItsOldRows) {
  const TableSpec wider = member_spec("jp", {column(2, "v", Kind::kMoney)});
  Manifest manifest =
      admitting({member_spec("jp", {column(2, "v", Kind::kInt32)}), member_spec("us", {}), wider});
  EXPECT_THAT(view_query("p", manifest), HasSubstr("COALESCE(r.`v_2`, CAST(r.`v` AS NUMERIC))"));
  expose_table(manifest, first_table(), wider, {{9, 0}}, 0);
  EXPECT_THAT(view_query("p", manifest), HasSubstr("r.`v_2` AS `v`"));
}

TEST(ManifestEdits, ANameHasOneOwner) {
  const auto refusal = [](const TableSpec& present, const TableSpec& wanted) {
    return [=] { admitting({present, wanted}); };
  };
  TableSpec other = spec_with({});
  other.owner = "other/src";
  EXPECT_THAT(refusal(spec_with({}), other), fails_with(Fault::kConfig, "written by main/src"));
  EXPECT_THAT(refusal(spec_with({}), member_spec("jp", {})), fails_with(Fault::kConfig, "kind"));
  other = member_spec("us", {});
  other.columns[0].type.kind = Kind::kUuid;
  EXPECT_THAT(refusal(member_spec("jp", {}), other), fails_with(Fault::kConfig, "has the key"));
}

TEST(ManifestEdits, RefusesAKeyOfMoreThanSixteenColumns) {
  TableSpec spec = spec_with({});
  for (ColumnId id = 2; id <= 16; ++id) {
    spec.key.push_back(spec.columns.size());
    spec.columns.push_back(column(id, fmt::format("k{}", id), Kind::kInt32));
  }
  EXPECT_NO_THROW(check_spec(spec, {}));
  spec.record_source = "jp";
  EXPECT_THAT([&] { check_spec(spec, {}); }, fails_with(Fault::kConfig, "at most 16"));
}

TEST(Manifest, SurvivesTheViewsText) {
  const TableSpec odd = member_spec("a\n*/ é", {column(2, "v", Kind::kMoney)});
  Manifest manifest =
      admitting({member_spec(*odd.record_source, {column(2, "v", Kind::kInt32)}), odd});
  manifest.live.fields.clear();
  manifest.pending = manifest.live;
  EXPECT_EQ(read_manifest({}, view_query("p", manifest)), manifest);
  EXPECT_EQ(read_manifest({}, "SELECT 1"), std::nullopt);

  std::string query = view_query("p", manifest);
  query.replace(query.find(R"("format":1)"), 10, R"("format":4)");
  EXPECT_THAT([&] { std::ignore = read_manifest({}, query); }, fails_with(Fault::kConfig, "newer"));
  EXPECT_THAT([&] { std::ignore = read_manifest({}, query.substr(0, 80)); },
              fails_with(Fault::kConfig, "edited"));
}

}  // namespace
}  // namespace walferry::bigquery
