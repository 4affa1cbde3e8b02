#include <set>

#include "base/each_of.h"
#include "clickhouse/encoding/json.h"
#include "specs.h"

namespace walferry::clickhouse {
namespace {

TableSpec natively(TableSpec spec) {
  spec.native_types = true;
  return spec;
}

std::string native_type(const Type& type, const Features& features = {}) {
  return choose_type(natively(spec_with({{.name = "v", .type = type, .nullable = false}})), 1,
                     features)
      .text();
}

std::vector<std::string> names_of(const Labels& labels) {
  return each_of(labels, &Label::name);
}

TEST(NativeTypes, AreChosenByKindAndForm) {
  EXPECT_EQ(native_type({Kind::kNumeric}), "Decimal(76, 20)");
  EXPECT_EQ(native_type({Kind::kNumeric, false, 90, 2}), "Decimal(76, 2)");
  EXPECT_EQ(native_type({Kind::kDate}), "DateTime64(0, 'UTC')");
  EXPECT_EQ(native_type({Kind::kDate}, {.wide_dates = false}), "Date32");
  EXPECT_EQ(native_type({.array = true, .form = Form::kInterval}),
            "Array(Nullable(Decimal(22, 6)))");
  EXPECT_EQ(native_type({.form = Form::kVector}), "Array(Float32)");
  EXPECT_EQ(native_type({.form = Form::kHstore}), "Map(String, Nullable(String))");
  EXPECT_EQ(native_type({.kind = Kind::kEnum, .labels = {"b", "a"}}),
            "Enum16('b' = 0, 'a' = 8192)");
  EXPECT_EQ(native_type({.kind = Kind::kEnum, .labels = std::vector<std::string>(40'000)}),
            "LowCardinality(String)");
}

TEST(NativeTypes, OnlyATableThatCanNeedItHasTheExactColumn) {
  const auto has_it = [](const Column& column) {
    return design_table(natively(spec_with({column})), {}).has_exact();
  };
  EXPECT_FALSE(
      has_it({.name = "v", .type = {.kind = Kind::kText, .form = Form::kPadded, .modifier = 84}}));
  EXPECT_FALSE(has_it({.name = "v", .type = {Kind::kInt16}, .type_override = "Int64"}));
  EXPECT_TRUE(has_it({.name = "v", .type = {Kind::kInt16}, .type_override = "Int8"}));
  EXPECT_TRUE(has_it({.name = "v", .type = {Kind::kDate}}));
  EXPECT_FALSE(design_table(spec_with({{.name = "v", .type = {Kind::kDate}}}), {}).has_exact());
}

TEST(NativeTypes, KeysThatDoNotFitStayApart) {
  const std::vector<std::pair<Kind, std::vector<std::string>>> keys = {
      {Kind::kNumeric,
       {"0", "NaN", "Infinity", "-Infinity", "0.000000000000000000001", "0.000000000000000000002",
        std::string(60, '9'), std::string(61, '9')}},
      {Kind::kDate,
       {"9999-12-31", "10000-01-01", "5874897-12-31", "infinity", "-infinity", "4714-11-24 BC",
        "0001-01-01", "2299-12-31", "2300-01-01"}},
      {Kind::kTimestamp,
       {"9999-12-31 23:59:59.999999", "294276-01-01 00:00:00", "294276-01-02 00:00:00", "infinity",
        "-infinity"}}};
  for (const bool wide : {true, false}) {
    const Features features{.wide_timestamps = wide, .wide_dates = wide};
    for (const auto& [kind, texts] : keys) {
      const TableSpec spec = natively(spec_with({}, kind));
      const Codec codec(spec, 0, choose_type(spec, 0, features), features);
      std::set<std::string> stored;
      for (const std::string& text : texts) {
        std::string bytes;
        EXPECT_TRUE(codec.keeps_apart(codec.encode(text, bytes)));
        EXPECT_TRUE(stored.insert(bytes).second) << text;
      }
    }
  }
}

TEST(NativeTypes, AKeyKeepsItsPaddingInATableThatWasMadeWithIt) {
  const Type padded{.kind = Kind::kText, .form = Form::kPadded, .modifier = 4};
  TableSpec spec = natively(spec_with({{.name = "v", .type = padded, .nullable = false}}));
  spec.columns[0].type = padded;
  const auto stored = [&](std::size_t column, const Features& features) {
    std::string bytes;
    const Codec codec(spec, column, choose_type(spec, column, features), features);
    EXPECT_EQ(codec.encode("ab  ", bytes), Loss::kNone);
    // Its length comes first.
    return bytes.substr(1);
  };
  EXPECT_EQ(stored(0, {}), "ab");
  EXPECT_EQ(stored(0, {.padded_keys = true}), "ab  ");
  EXPECT_EQ(stored(1, {.padded_keys = true}), "ab");
}

TEST(Labels, AreReadAsTheServerPrintsThem) {
  const std::string text =
      R"(Array(Nullable(Enum16('' = -3, 'a\', \'b\' = 1\\\n)' = 0, ' ' = 7))))";
  const StoredType type = parse_type(text).value();
  EXPECT_THAT(names_of(type.labels), ::testing::ElementsAre("", "a', 'b' = 1\\\n)", " "));
  EXPECT_EQ(type.text(), text);
  for (const char* bad : {"", "'a' = 1", "'a' = 0, ", "'a = 0", "'a' = 0, 'b' = 40000"}) {
    EXPECT_FALSE(parse_labels(bad)) << bad;
  }
}

TEST(Labels, NewOnesGoInTheirPlaceAndOldOnesKeepTheirNumbers) {
  std::vector<std::string> names = {"first", "last"};
  const Labels original = number_labels(names);
  Labels labels = original;
  for (int added = 0; added < 100; ++added) {
    names.insert(names.begin(), "before " + std::to_string(added));
    names.push_back("after " + std::to_string(added));
    if (added < 13) names.insert(std::ranges::find(names, "last"), std::to_string(added));
    labels = merge_labels(labels, number_labels(names)).value();
  }
  EXPECT_EQ(names_of(labels), names);
  EXPECT_THAT(labels, ::testing::IsSupersetOf(original));

  names.insert(std::ranges::find(names, "last"), "no room");
  const auto crowded = names_of(merge_labels(labels, number_labels(names)).value());
  EXPECT_NE(crowded, names);
  EXPECT_THAT(crowded, ::testing::UnorderedElementsAreArray(names));
}

TEST(Json, OnlyWhatTheServerReadsIsSentAsJson) {
  EXPECT_TRUE(
      fits_json_type(R"( {"a": [18446744073709551615, 1.5e30], "99999999999999999999": ""})"));
  for (const std::string& text :
       {std::string("[]"), std::string("1"), std::string("{"), std::string(R"({"a": 1e999})"),
        std::string(R"({"a": 18446744073709551616})"), std::string(R"({"a": "\ud800"})"),
        R"({"a": )" + std::string(60, '[') + std::string(60, ']') + "}"}) {
    EXPECT_FALSE(fits_json_type(text)) << text;
  }
}

TEST(Json, AnObjectIsSplitAtItsTopLevel) {
  const auto members =
      split_json_object(R"({"a\n": "\u00e9\"", "b":{"c": ["}"]} ,"n": null,"x":1.10})");
  EXPECT_EQ(members, (std::vector<JsonMember>{{"a\n", "é\"", true},
                                              {"b", R"({"c": ["}"]})", false},
                                              {"n", std::nullopt, false},
                                              {"x", "1.10", false}}));
  EXPECT_EQ(split_json_object(format_json_object(members.value())), members);
  EXPECT_EQ(split_json_object(" { } "), std::vector<JsonMember>());
  EXPECT_FALSE(split_json_object("null"));
}

}  // namespace
}  // namespace walferry::clickhouse
