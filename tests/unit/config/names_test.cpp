#include "config/load.h"
#include "config/naming.h"
#include "config/pattern.h"
#include "config/units.h"
#include "support.h"

namespace walferry {
namespace {

using namespace std::chrono_literals;
using testing::MatchesRegex;

bool matches(std::string_view pattern, const char* schema, const char* table) {
  return TablePattern::parse(pattern).matches({schema, table});
}

TEST(Pattern, BareNameIsInPublic) {
  EXPECT_TRUE(matches("orders", "public", "orders"));
  EXPECT_FALSE(matches("orders", "app", "orders"));
  EXPECT_FALSE(matches("orders", "public", "Orders"));
}

TEST(Pattern, WildcardIsAnyRun) {
  EXPECT_TRUE(matches("*", "app", "orders"));
  EXPECT_TRUE(matches("app.*", "app", "a.b"));
  EXPECT_FALSE(matches("app.*", "apps", "orders"));
  EXPECT_TRUE(matches("t_*.a*b*b", "t_", "abb"));
  EXPECT_FALSE(matches("t_*.a*b*b", "t_1", "ab"));
  EXPECT_FALSE(matches("ab*ba", "public", "aba"));
}

TEST(Pattern, QuotesMakeEverythingLiteral) {
  EXPECT_TRUE(matches(R"("eu-1"."line.items")", "eu-1", "line.items"));
  EXPECT_TRUE(matches(R"("a""b".*)", "a\"b", "t"));
  EXPECT_FALSE(matches(R"(app."*")", "app", "orders"));
  EXPECT_TRUE(TablePattern::parse(R"(app."*")").exact());
}

TEST(Pattern, TextOfAnyNameReadsBack) {
  for (const char* odd : {"plain", "a.b", "a\"b", "*", " x ", "a,b", "größe"}) {
    const TablePattern pattern = TablePattern::parse(TablePattern::of({odd, odd}).text());
    EXPECT_TRUE(pattern.exact()) << odd;
    EXPECT_EQ(pattern.name(), (TableName{odd, odd}));
  }
}

TEST(Pattern, RefusesWhatIsMalformed) {
  for (const char* text : {"", ".", "app.", ".t", "a.b.c", "\"open", "a,b", " a", "\"\""}) {
    EXPECT_THAT(refusal([&] { return TablePattern::parse(text); }), testing::HasSubstr("pattern"));
  }
}

TEST(SlotName, IsPlainWhereThatIsLegal) {
  EXPECT_EQ(slot_name("shop", "jp"), "walferry_shop_jp");
}

TEST(SlotName, StaysLegalAndDistinct) {
  const std::string long_name(63, 'x');
  EXPECT_THAT(slot_name("shop", "EU-1"), MatchesRegex("walferry_shop_eu_1_[0-9a-f]{8}"));
  EXPECT_NE(slot_name("shop", "eu-1"), slot_name("shop", "eu.1"));
  EXPECT_EQ(slot_name(long_name, "a").size(), 63);
  EXPECT_NE(slot_name(long_name, "a"), slot_name(long_name, "b"));
}

TEST(SlotName, IsNotSharedByTwoSources) {
  for (const std::string& odd : {std::string("EU"), std::string(63, 'x')}) {
    const std::string plain = slot_name("main", odd).substr(slot_prefix("main").size());
    const std::string text =
        "sources." + odd + ".url = 'dbname=a'\nsources." + plain + ".url = 'dbname=b'";
    EXPECT_THAT(refusal([&] { return parse_config(text, "f"); }),
                testing::HasSubstr("come to one slot name"));
  }
}

TEST(Exclusions, AColumnIsNotBothExcludedAndIncluded) {
  const char* text =
      "table.t = { exclude_columns = ['a'], include_columns = ['a'] }\nsources.s.url = 'dbname=a'";
  EXPECT_THAT(refusal([&] { return parse_config(text, "f"); }),
              testing::HasSubstr("is in exclude_columns too"));
}

TEST(Template, DoesNotExpandWhatItPutIn) {
  EXPECT_EQ(expand_template("{schema}_{table}_{source}", "jp", {"{table}", "t"}), "{table}_t_jp");
}

TEST(DestinationName, FollowsTheMostSpecificRule) {
  const Config config = parse_config(R"(
    [table."app.orders"]
    name = "sales"
    column_types.a = "Int64"
    [table."app.*"]
    database = "shared"
    [sources.jp]
    url = "dbname=shop"
    [sources.jp.table."app.*"]
    name = "{source}_{table}"
    database = "own"
    column_types = { a = "String", b = "String" }
  )",
                                     "f");
  const SourceConfig& jp = config.sources.at(0);
  EXPECT_EQ(destination_name(jp, {"public", "t"}), (TableName{"jp", "t"}));
  EXPECT_EQ(destination_name(jp, {"crm", "t"}), (TableName{"jp", "crm_t"}));
  EXPECT_EQ(destination_name(jp, {"app", "t"}), (TableName{"own", "jp_t"}));
  EXPECT_EQ(destination_name(jp, {"app", "orders"}), (TableName{"own", "sales"}));
  EXPECT_EQ(table_settings(jp, {"app", "orders"}).column_types,
            (std::map<std::string, std::string>{{"a", "Int64"}, {"b", "String"}}));
}

TEST(Units, ReadsDurations) {
  EXPECT_EQ(parse_duration("250ms"), 250ms);
  EXPECT_EQ(parse_duration("1.5 min"), 90s);
  EXPECT_EQ(parse_duration("1h30m"), 90min);
  EXPECT_EQ(parse_duration("7d"), 168h);
  for (const char* text : {"", "10", "-1s", "1,5s", "s", "1e3s", "5 parsecs", "0.1ms", "1h30",
                           "99999999999999999999d"}) {
    EXPECT_EQ(parse_duration(text), std::nullopt) << text;
  }
}

TEST(Units, ReadsSizes) {
  EXPECT_EQ(parse_size("64MiB"), 64 * kMiB);
  EXPECT_EQ(parse_size("1.5 GB"), 1536 * kMiB);
  for (const char* text : {"", "64", "-1MB", "1,000MB", "1XB"}) {
    EXPECT_EQ(parse_size(text), std::nullopt) << text;
  }
}

TEST(Units, WritesForPeople) {
  EXPECT_EQ(format_seconds(0.25), "250 ms");
  EXPECT_EQ(format_seconds(1.54), "1.5 s");
  EXPECT_EQ(format_seconds(200), "3 min 20 s");
  EXPECT_EQ(format_seconds(86400), "1 d");
  EXPECT_EQ(format_size(1536), "1.5 KiB");
  EXPECT_EQ(format_count(1'002'003), "1,002,003");
}

}  // namespace
}  // namespace walferry
