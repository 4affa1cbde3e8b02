#include "model/values.h"

#include <fmt/core.h>
#include <gmock/gmock.h>

#include <chrono>
#include <cmath>
#include <random>

namespace walferry::values {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;

constexpr int kRounds = 20'000;

std::pair<std::string, DecimalFit> fitted(std::string_view text, int precision, int scale) {
  const Decimal decimal = parse_decimal(text, precision, scale).value();
  return {format_decimal(decimal.scaled, scale), decimal.fit};
}

std::pair<std::string, DecimalFit> as(std::string text, DecimalFit fit = DecimalFit::kExact) {
  return {std::move(text), fit};
}

TEST(Numbers, KeepToTheirTypesRange) {
  EXPECT_EQ(parse_number<std::int16_t>("-32768"), -32768);
  EXPECT_EQ(parse_number<std::uint64_t>("18446744073709551615"), UINT64_MAX);
  for (const char* text : {"32768", "", "1 ", "1.0", "-"}) {
    EXPECT_EQ(parse_number<std::int16_t>(text), std::nullopt) << text;
  }
}

TEST(Numbers, IncludeEveryFloatThatPostgresPrints) {
  EXPECT_TRUE(std::isnan(parse_number<double>("NaN").value()));
  EXPECT_EQ(parse_number<float>("-Infinity"), -INFINITY);
  EXPECT_TRUE(std::signbit(parse_number<double>("-0").value()));
  EXPECT_EQ(parse_number<double>("5e-324"), std::numeric_limits<double>::denorm_min());
  EXPECT_EQ(parse_number<float>("1e-45"), std::numeric_limits<float>::denorm_min());
  EXPECT_EQ(parse_number<float>("3.4028235e+38"), std::numeric_limits<float>::max());
}

TEST(Decimals, AreScaledTwosComplement) {
  EXPECT_EQ(parse_decimal("12.5", 9, 3)->scaled, (Int256{12'500, 0, 0, 0}));
  EXPECT_EQ(parse_decimal("-0.01", 9, 2)->scaled,
            (Int256{UINT64_MAX, UINT64_MAX, UINT64_MAX, UINT64_MAX}));
  EXPECT_EQ(parse_decimal("18446744073709551617", 20, 0)->scaled, (Int256{1, 1, 0, 0}));
}

TEST(Decimals, RoundHalfAwayFromZero) {
  EXPECT_EQ(fitted("1.25", 3, 1), as("1.3", DecimalFit::kRounded));
  EXPECT_EQ(fitted("-1.25", 3, 1), as("-1.3", DecimalFit::kRounded));
  EXPECT_EQ(fitted("-0.049", 3, 1), as("0.0", DecimalFit::kRounded));
  EXPECT_EQ(fitted("9.95", 3, 1), as("10.0", DecimalFit::kRounded));
  EXPECT_EQ(fitted("1.2000", 3, 1), as("1.2"));
  EXPECT_EQ(fitted("9999999999999999999.5", 20, 0),
            as("10000000000000000000", DecimalFit::kRounded));
}

TEST(Decimals, ReportWhatDoesNotFit) {
  EXPECT_EQ(fitted("100", 3, 1), as("99.9", DecimalFit::kOverflow));
  EXPECT_EQ(fitted("-99.95", 3, 1), as("-99.9", DecimalFit::kOverflow));
  EXPECT_EQ(fitted("1" + std::string(500, '0'), 76, 0),
            as(std::string(76, '9'), DecimalFit::kOverflow));
  EXPECT_EQ(fitted("-Infinity", 2, 2), as("-0.99", DecimalFit::kInfinite));
  EXPECT_EQ(fitted("NaN", 3, 1), as("0.0", DecimalFit::kNaN));
  for (const char* text : {"", "-", ".5", "1e5", "1.2.3", "1,000", "-NaN"}) {
    EXPECT_FALSE(parse_decimal(text, 9, 2)) << text;
  }
}

TEST(Decimals, HoldAllOfMoney) {
  EXPECT_EQ(fitted(money_as_numeric("-$92,233,720,368,547,758.08", 2), kMoneyPrecision, 2),
            as("-92233720368547758.08"));
}

TEST(Money, IsReadInAnyNotation) {
  EXPECT_EQ(money_as_numeric("￥-1,000", 0), "-1000");
  EXPECT_EQ(money_as_numeric("1.000 kr", 0), "1000");
  EXPECT_EQ(money_as_numeric("د.ك. 1,000.005-", 3), "-1000.005");
  EXPECT_EQ(money_as_numeric("(0,050 €)", 3), "-0.050");
  EXPECT_EQ(money_as_numeric("1.5", 3), "1.5");
  EXPECT_EQ(money_as_numeric("free", 2), "");
}

TEST(Decimals, KeepEveryDigitAtAnyPrecision) {
  std::mt19937_64 random(1);
  for (int round = 0; round < kRounds; ++round) {
    const int precision = 1 + static_cast<int>(random() % kMaxPrecision);
    const int scale = static_cast<int>(random() % precision);
    std::string text = random() % 2 == 0 ? "-" : "";
    for (int digit = 0; digit < precision; ++digit) {
      if (digit == precision - scale) text += '.';
      text += static_cast<char>(digit == 0 ? '1' + (random() % 9) : '0' + (random() % 10));
    }
    ASSERT_EQ(fitted(text, precision, scale), as(text));
  }
}

TEST(Bytes, AreAppendedWholeOrNotAtAll) {
  std::string out = "a";
  EXPECT_TRUE(parse_bytes("\\x00ff41", out));
  for (const char* text : {"", "41", "\\x4", "\\x41zz"})
    EXPECT_FALSE(parse_bytes(text, out)) << text;
  EXPECT_EQ(format_bytes(out), "\\x6100ff41");
}

TEST(Uuids, KeepTheWrittenOrder) {
  const std::string text = "00112233-4455-6677-8899-aabbccddeeff";
  EXPECT_EQ(parse_uuid(text), (Uuid{0x0011223344556677, 0x8899aabbccddeeff}));
  EXPECT_EQ(format_uuid(parse_uuid(text).value()), text);
  EXPECT_FALSE(parse_uuid("00112233-4455-6677-8899-aabbccddeefg"));
  EXPECT_FALSE(parse_uuid(text.substr(1)));
}

TEST(Dates, AgreeWithTheStandardCalendar) {
  std::mt19937_64 random(2);
  for (int round = 0; round < kRounds; ++round) {
    const auto days = static_cast<int>(random() % 12'000'000) - 2'440'588;
    const std::chrono::year_month_day date{std::chrono::sys_days(std::chrono::days(days))};
    const int year{date.year()};
    const std::string text =
        fmt::format("{:04}-{:02}-{:02}{}", year > 0 ? year : 1 - year, unsigned{date.month()},
                    unsigned{date.day()}, year > 0 ? "" : " BC");
    ASSERT_EQ(parse_date(text), days) << text;
    ASSERT_EQ(format_date(days), text);
  }
}

TEST(Dates, ReachPostgresLimits) {
  EXPECT_EQ(parse_date("4714-11-24 BC"), -2'440'588);
  EXPECT_EQ(parse_date("5874897-12-31"), 2'145'042'905);
  EXPECT_EQ(format_date(2'145'042'905), "5874897-12-31");
  EXPECT_EQ(parse_date("-infinity"), kMinusInfinity);
  for (const char* text : {"2023-02-29", "0000-01-01", "2024-13-01", "24-01-01", "2024-01-01 "}) {
    EXPECT_FALSE(parse_date(text)) << text;
  }
}

TEST(Times, EndAtMidnight) {
  EXPECT_EQ(parse_time("00:00:01.5"), 1'500'000);
  EXPECT_EQ(parse_time("24:00:00"), kMicrosPerDay);
  EXPECT_EQ(format_time(10'000'000), "00:00:10");
  for (const char* text : {"24:00:00.1", "12:60:00", "12:00:00.", "12:00:00+00"}) {
    EXPECT_FALSE(parse_time(text)) << text;
  }
}

TEST(Timestamps, CountFromTheEpochInUtc) {
  EXPECT_EQ(parse_timestamp("1969-12-31 23:59:59.999999"), -1);
  EXPECT_EQ(parse_timestamp("2001-09-09 01:46:40+00"), 1'000'000'000'000'000);
  EXPECT_EQ(parse_timestamp("1970-01-01 05:45:00+05:45"), 0);
  EXPECT_EQ(parse_timestamp("0001-12-31 00:00:00+00 BC"), -719'163 * kMicrosPerDay);
  EXPECT_EQ(parse_timestamp("infinity"), kInfinity);
  EXPECT_EQ(parse_timestamp("294276-12-31 23:59:59.999999"), kInfinity - 1);
}

TEST(Timestamps, ReadWhatTheyWrite) {
  std::mt19937_64 random(3);
  for (int round = 0; round < kRounds; ++round) {
    const auto micros = static_cast<std::int64_t>(random()) >> (1 + (random() % 40));
    ASSERT_EQ(parse_timestamp(format_timestamp(micros, round % 2 == 0)), micros);
  }
}

TEST(Arrays, TellNullFromItsName) {
  ArraySplitter splitter;
  ASSERT_TRUE(splitter.split(R"({a,NULL,"NULL","","x,}","\"\\"})"));
  EXPECT_THAT(splitter.elements(), ElementsAre("a", std::nullopt, "NULL", "", "x,}", "\"\\"));
  ASSERT_TRUE(splitter.split("{}"));
  EXPECT_THAT(splitter.elements(), IsEmpty());
}

TEST(Arrays, ReportTheirShape) {
  ArraySplitter splitter;
  ASSERT_TRUE(splitter.split("[0:1][1:1][1:2]={{{1,2}},{{3,4}}}"));
  EXPECT_THAT(splitter.elements(), ElementsAre("1", "2", "3", "4"));
  EXPECT_EQ(splitter.dimensions(), 3);
  EXPECT_TRUE(splitter.has_bounds());
  for (const char* text : {"", "1", "{", "{1", "{1,}", "{1}}", "{{1},2}", "{\"a}", "{\"\\", "[1"}) {
    EXPECT_FALSE(splitter.split(text)) << text;
  }
}

TEST(Arrays, ReadWhatTheyWrite) {
  constexpr std::string_view kAlphabet = "a\"\\,{} ";
  std::mt19937_64 random(4);
  ArraySplitter splitter;
  for (int round = 0; round < kRounds; ++round) {
    std::vector<std::optional<std::string>> elements(random() % 6);
    for (auto& element : elements) {
      if (random() % 5 == 0) continue;
      element.emplace(random() % 12, ' ');
      for (char& c : *element) c = kAlphabet[random() % kAlphabet.size()];
    }
    const std::string text = format_array(elements);
    ASSERT_TRUE(splitter.split(text)) << text;
    ASSERT_EQ(splitter.elements(), std::vector<Cell>(elements.begin(), elements.end())) << text;
  }
}

}  // namespace
}  // namespace walferry::values
