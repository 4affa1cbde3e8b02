#include "bigquery/ddl/column_sql.h"
#include "bigquery/member_rows.h"
#include "encoding.h"
#include "model/typing.h"

namespace walferry::bigquery {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;

Type of_form(Form form, int modifier = 0) {
  Type type{form == Form::kPadded ? Kind::kText : Kind::kOther};
  type.form = form;
  type.modifier = modifier;
  return type;
}

Type array_of(Type type) {
  type.array = true;
  return type;
}

// With `id` and then a column `v`.
TableSpec native_spec(const Type& type, const std::string& type_override = "") {
  TableSpec spec =
      spec_with({{.id = 2, .name = "v", .type = type, .type_override = type_override}});
  spec.native_types = true;
  return spec;
}

TableSpec keyed_by(const Type& type) {
  TableSpec spec = native_spec(type);
  spec.key = {1};
  return spec;
}

TableSpec from_source(TableSpec spec, const std::string& source) {
  spec.record_source = source;
  spec.owner = "main/" + source;
  return spec;
}

TableName behind() {
  return {"shop", "behind"};
}

Manifest manifest_with(const std::vector<TableSpec>& specs) {
  Manifest manifest;
  for (const TableSpec& spec : specs) EXPECT_EQ(admit(manifest, spec, behind()), behind());
  return manifest;
}

// Without the manifest.
std::string view_sql(const Manifest& manifest) {
  const std::string query = view_query("p", manifest);
  return query.substr(query.find('\n'));
}

constexpr const char* kPoint = "0101000020E6100000000000000000F03F0000000000000040";

struct NativeCase {
  Type type;
  Cell text;
  std::optional<std::string> stored;
  bool fits = true;
};

TEST(NativeTypes, AValueFitsItsFieldOrIsKeptAsText) {
  const std::string huge = "1" + std::string(40, '0');
  const std::string fine = "0." + std::string(39, '3');
  const Type interval = of_form(Form::kInterval);
  const std::vector<NativeCase> cases{
      {{Kind::kNumeric}, "9.50", "9.5"},
      {{Kind::kNumeric}, {}, {}},
      {{Kind::kNumeric}, "NaN", {}, false},
      {{Kind::kNumeric}, huge, {}, false},
      {{Kind::kNumeric}, fine, fine.substr(0, 40), false},
      {{Kind::kDate}, "infinity", "2932896", false},
      {{Kind::kTime}, "09:30:00", "09:30:00"},
      {{Kind::kTime}, "24:00:00", "23:59:59.999999", false},
      {{Kind::kJson}, R"({"b": 1, "a": null})", R"({"a":null,"b":1})"},
      {{Kind::kJson}, "[0.12345678901234567890]", "[0.12345678901234568]", false},
      {{.kind = Kind::kJson, .name = "json"}, R"({"b":1,"a":2})", R"({"a":2,"b":1})", false},
      {{.kind = Kind::kJson, .name = "json"}, R"({"a":2})", R"({"a":2})"},
      {{Kind::kJson}, "1e400", {}, false},
      {interval, "49:00:00", "0-0 0 49:00:00"},
      {interval, "-1 years -2 mons +3 days -00:00:00.5", "-1-2 3 -00:00:00.5"},
      {interval, "-2 mons", "-0-2 0 00:00:00"},
      {interval, "10000 years", "10000-0 0 00:00:00"},
      {interval, "10000 years 1 mon", {}, false},
      {interval, "-2562047788:00:54.775808", {}, false},
      {interval, "infinity", {}, false},
      {of_form(Form::kPadded, 5), "a b  ", "a b"},
      {of_form(Form::kPadded), "a ", "a", false},
      {of_form(Form::kVector), "[1,-2.5]", "1|-2.5"},
      {of_form(Form::kVector), {}, {}, false},
      {of_form(Form::kHstore), R"("b"=>"\"", "a"=>NULL)", R"({"a":null,"b":"\""})"},
      {of_form(Form::kGeometry), kPoint, "POINT(1 2)"},
      {of_form(Form::kGeometry, 3857), kPoint, {}, false},
      {of_form(Form::kGeography, 4269), kPoint, "POINT(1 2)", false},
      {array_of({Kind::kInt32}), "{}", {}},
      {array_of({Kind::kInt32}), {}, {}, false},
      {array_of({Kind::kInt32}), "{1,NULL}", "1", false},
      {array_of({Kind::kInt32}), "{{1},{2}}", "1|2", false},
      {array_of({Kind::kNumeric}), "{1.5,NaN}", "1.5", false},
      {array_of(of_form(Form::kPadded, 2)), R"({"a ",bc})", "a|bc"},
      {array_of(of_form(Form::kVector)), R"({"[1,2]"})", "[1,2]"},
  };
  for (const NativeCase& each : cases) {
    const std::string text(each.text.value_or("NULL"));
    SCOPED_TRACE(text);
    Encoding encoding(native_spec(each.type));
    auto fields = encoding.encode({"1", each.text});
    EXPECT_EQ(fields.contains("v") ? std::optional(fields["v"]) : std::nullopt, each.stored);
    EXPECT_EQ(fields["_exact"], each.fits ? "" : format_exact({{"v", text}}));
    for (const Alteration& alteration : encoding.alterations()) {
      EXPECT_FALSE(each.fits);
      EXPECT_THAT(alteration.rule, HasSubstr("kept in _exact"));
    }
  }
}

TEST(NativeTypes, OnlyWhatCanChangeAnAnswerIsCounted) {
  Encoding encoding(native_spec(array_of({Kind::kInt32})));
  encoding.encode({"1", {}});
  encoding.encode({"2", "{NULL}"});
  const std::vector<Alteration> alterations = encoding.alterations();
  ASSERT_EQ(alterations.size(), 1U);
  EXPECT_THAT(alterations.front().keys, ElementsAre("(id)=(2)"));
}

TEST(NativeTypes, AnOverrideOfTextKeepsPostgreSqlsText) {
  for (const auto& [type, text] : std::vector<std::pair<Type, std::string>>{
           {of_form(Form::kPadded, 3), "a  "},
           {of_form(Form::kGeometry), kPoint},
           {array_of(of_form(Form::kPadded, 2)), R"({"a ",NULL})"}}) {
    auto fields = Encoding(native_spec(type, "STRING")).encode({"1", text});
    EXPECT_EQ(fields["v"], text);
    EXPECT_FALSE(fields.contains("_exact"));
  }
}

TEST(NativeTypes, OverridesChooseThemWhereTheyFit) {
  const auto type_for = [](const Type& type, const std::string& name) {
    return type_name(
        shown_type(manifest_with({native_spec(type, name)}).live.members[0].columns[1]));
  };
  EXPECT_EQ(type_for(of_form(Form::kInterval), "interval"), "INTERVAL");
  EXPECT_EQ(type_for(of_form(Form::kHstore), "JSON"), "JSON");
  EXPECT_EQ(type_for(of_form(Form::kVector), "ARRAY<FLOAT64>"), "ARRAY<FLOAT64>");
  EXPECT_EQ(type_for(of_form(Form::kGeometry), "GEOGRAPHY"), "GEOGRAPHY");
  EXPECT_THAT([&] { type_for(of_form(Form::kGeometry, 3857), "GEOGRAPHY"); },
              fails_with(Fault::kConfig, "cannot hold"));
  EXPECT_THAT([] { check_spec(text_typed(native_spec(of_form(Form::kInterval), "INTERVAL")), {}); },
              fails_with(Fault::kConfig, "--retype"));
}

TEST(NativeTypes, KeysThatDoNotFitStayApart) {
  Encoding days(keyed_by({Kind::kDate}));
  EXPECT_EQ(days.encode({"1", "9999-12-31"}).at("_exact_key"), "");
  EXPECT_EQ(days.encode({"1", "infinity"}, true).at("_exact_key"), "v=infinity;");
  EXPECT_NE(days.digest({"1", "infinity"}).key, days.digest({"1", "12000-01-01"}).key);

  Encoding numbers(keyed_by({Kind::kNumeric, false, 5, 2}));
  EXPECT_EQ(numbers.encode({"1", "NaN"}).at("v"), std::string(29, '9') + ".999999999");
  const Manifest manifest = manifest_with({keyed_by({Kind::kDate})});
  EXPECT_THAT(define_table(manifest.kind, manifest.live).key, ElementsAre("v", "_exact_key"));
}

TEST(NativeTypes, AKeyWithNoRoomToSpareIsText) {
  TableSpec spec = keyed_by({Kind::kDate});
  for (ColumnId id = 3; spec.key.size() < kKeyLimit; ++id) {
    spec.key.push_back(spec.columns.size());
    spec.columns.push_back(column(id, fmt::format("k{}", id), Kind::kInt32));
  }
  EXPECT_EQ(storage_of(spec, 1), Storage{});
}

TEST(NativeTypes, NoBoundAppliesThatAKeyWhichDoesNotFitCouldCross) {
  const auto applies = [](const Type& type, const KeyBound& bound) {
    return bound_sql(keyed_by(type), format_for(keyed_by(type)), bound).has_value();
  };
  EXPECT_TRUE(applies({Kind::kDate}, {2, {}, "2020-01-01", "2021-01-01"}));
  EXPECT_FALSE(applies({Kind::kDate}, {2, {"9999-12-31"}}));
  EXPECT_FALSE(applies({Kind::kDate}, {2, {}, "0001-01-01", "2021-01-01"}));
  EXPECT_TRUE(applies({Kind::kNumeric, false, 5, 2}, {2, {}, "1.00", "2.00"}));
  EXPECT_FALSE(applies({Kind::kNumeric}, {2, {}, "1", "2"}));
}

TEST(NativeTypes, ARowThatIsTooLargeGivesUpAFieldBeforeItsText) {
  Encoding encoding(native_spec(array_of({Kind::kText})));
  const std::string text = "{NULL," + std::string(kRowLimit * 2 / 3, 'x') + "}";
  auto fields = encoding.encode({"1", text});
  EXPECT_FALSE(fields.contains("v"));
  EXPECT_TRUE(parse_exact(fields["_exact"]).at("v") == text);
  EXPECT_THAT(encoding.alterations().at(0).rule, HasSubstr("kept in _exact"));
}

TEST(NativeTypes, WhatIsReadBackIsStoredAgainAsItWas) {
  struct Read {
    Type type;
    std::string cell;
    Cell exact;
    Cell source;
  };
  const std::vector<Read> cases{
      {of_form(Form::kInterval), "-0-2 3 -4:5:6.700", {}, "-2 mons +3 days -04:05:06.7"},
      {of_form(Form::kHstore), R"({"a":null,"b":"c"})", {}, R"("b"=>"c", "a"=>NULL)"},
      {of_form(Form::kVector), R"({"1.0","2.5E-7"})", {}, "[1,2.5e-07]"},
      {of_form(Form::kGeometry), "POINT(1 2)", {}, kPoint},
      {{Kind::kDate}, "9999-12-31", R"({"v":"infinity"})", "infinity"},
      {array_of({Kind::kInt32}), "{}", R"({"v":"NULL"})", {}},
  };
  for (const Read& each : cases) {
    SCOPED_TRACE(each.cell);
    const TableSpec spec = native_spec(each.type);
    const StoredForm form(spec.name, format_for(spec));
    const FieldType type = storage_of(spec, 1).type;
    RowBatch stored(3);
    stored.add_row({}, false);
    stored.add("1");
    stored.add(type.repeated ? each.cell : postgres_text(type.scalar, each.cell));
    stored.add(each.exact);
    RowBatch restored(2);
    form.restore(stored, restored, false);

    Encoding encoding(spec);
    const std::uint64_t digest = encoding.digest({"1", each.source}).row;
    EXPECT_EQ(RowEncoder(form.spec(), form.format()).digest(stored, 0).row, digest);
    EXPECT_EQ(encoding.digest({"1", restored.cell(0, 1)}).row, digest);
  }
}

TEST(NativeTypes, TheViewNamesExactTextAsTheColumnsAreNamedNow) {
  const TableSpec spec = native_spec({Kind::kDate});
  Manifest manifest = manifest_with({spec});
  EXPECT_THAT(view_sql(manifest), HasSubstr("r.`_exact` AS `_exact`"));
  TableSpec renamed = spec;
  renamed.columns[1].name = "it's";
  ASSERT_TRUE(evolve(manifest, behind(), spec, renamed));
  EXPECT_THAT(view_sql(manifest),
              HasSubstr(R"(JSON_OBJECT('it\'s', JSON_VALUE(r.`_exact`, '$."v"')))"));
  TableSpec dropped = spec;
  dropped.columns.pop_back();
  ASSERT_TRUE(evolve(manifest, behind(), renamed, dropped));
  EXPECT_THAT(view_sql(manifest), Not(HasSubstr("_exact")));
}

TEST(NativeTypes, TheManifestKeepsThem) {
  Type mood{Kind::kEnum};
  mood.labels = {"sad", "ok"};
  TableSpec spec = native_spec(of_form(Form::kGeography, 4269));
  Manifest manifest = manifest_with({spec});
  const TableSpec before = spec;
  spec.columns.push_back({.id = 3, .name = "mood", .type = mood});
  spec.columns.push_back({.id = 4, .name = "tags", .type = array_of(mood)});
  ASSERT_TRUE(evolve(manifest, behind(), before, spec));
  EXPECT_TRUE(is_evolved(manifest, behind(), spec));
  manifest.live.fields.clear();
  EXPECT_EQ(read_manifest({}, view_query("p", manifest)), manifest);
  EXPECT_THAT(view_query("p", manifest), HasSubstr(R"("format":2)"));
}

TEST(NativeTypes, AUnifiedColumnIsTextUntilItsLastMemberIsRetyped) {
  const TableSpec jp = from_source(native_spec({Kind::kJson}), "jp");
  const TableSpec us = from_source(jp, "us");
  Manifest manifest = manifest_with({text_typed(jp), text_typed(us), jp, us});
  expose_table(manifest, behind(), jp, {{5, 0}}, 0);
  EXPECT_THAT(view_sql(manifest), HasSubstr("TO_JSON_STRING(r.`v_2`)"));
  expose_table(manifest, behind(), us, {{5, 0}}, 0);
  EXPECT_THAT(view_sql(manifest), HasSubstr("r.`v_2` AS `v`"));
}

TEST(NativeTypes, AUnifiedKeyKeepsItsField) {
  const TableSpec jp = from_source(keyed_by({Kind::kNumeric}), "jp");
  const Manifest manifest = manifest_with({text_typed(jp), text_typed(from_source(jp, "us")), jp});
  EXPECT_EQ(row_format(jp, manifest.live.members[0]).value().slots[1].field.type, FieldType{});
  EXPECT_THAT([&] { manifest_with({jp, from_source(keyed_by({Kind::kText}), "us")}); },
              fails_with(Fault::kConfig, "a number in `v`"));
}

TEST(NativeTypes, NoticesAreOnlyForWhatCanBeMended) {
  EXPECT_THAT(notices(native_spec({Kind::kDate})), IsEmpty());
  EXPECT_THAT(notices(text_typed(native_spec({Kind::kDate}))), IsEmpty());
  const TableSpec rounding = native_spec({Kind::kNumeric}, "INT64");
  EXPECT_THAT(notices(rounding), IsEmpty());
  EXPECT_THAT(notices(text_typed(rounding)), ElementsAre(HasSubstr("--retype")));
  EXPECT_THAT(retyped_columns(rounding), ElementsAre("v"));
  EXPECT_THAT(retyped_columns(native_spec({Kind::kText})), IsEmpty());
}

}  // namespace
}  // namespace walferry::bigquery
