#include "postgres/client/charset.h"

#include <gtest/gtest.h>

#include <nlohmann/json.hpp>
#include <random>
#include <string>

#include "base/error.h"
#include "model/schema_json.h"

namespace walferry::postgres {
namespace {

// It has twins, a character that becomes two others, and one whose accent does not stand alone.
Charset sample() {
  Charset::Sizes sizes;
  sizes.fill(2);
  const std::vector<Charset::Character> known = {{"\xA1\xA1", "æ"},
                                                 {"\xA1\xA2", "æ"},
                                                 {"\xA2\xA1", "\u0300"},
                                                 {"\xA2\xA2", "æ\u0300"},
                                                 {"\xA3\xA1", "æ\u309A"}};
  return {"SAMPLE", sizes, known};
}

std::string as_key(const Charset& charset, const std::string& text) {
  std::string scratch;
  return std::string(charset.decode(text, Charset::Use::kKey, scratch));
}

TEST(Charset, EscapesATwinOnlyInAKey) {
  const std::string key = as_key(sample(), "\xA1\xA1-\xA1\xA2");
  EXPECT_EQ(key, "æ-\U000F00A1\U000F00A2");
  EXPECT_TRUE(has_escapes(key));
  EXPECT_EQ(sample().as_value(key), "æ-æ");
  EXPECT_FALSE(has_escapes("æ\U000F0001\xF3\xB0"));
}

TEST(Charset, LeavesTheQuoteAfterADamagedCharacter) {
  EXPECT_EQ(as_key(sample(), "\xA1\""), "\U000F00A1\"");
}

TEST(Charset, RefusesToEncodeWhatTheDatabaseCannotHold) {
  EXPECT_THROW(static_cast<void>(sample().encode("é")), Error);
}

TEST(Charset, AnyBytesLeadBackFromAKeyAndFromStoredState) {
  constexpr std::string_view kBytes{"a\0\xA1\xA1\xA2\xA3\xF3\xB0\x82\xC3", 10};
  const Charset charset = sample();
  std::mt19937 random(1);
  for (int round = 0; round < 50'000; ++round) {
    std::string text(random() % 7, ' ');
    for (char& byte : text) byte = kBytes[random() % kBytes.size()];
    for (const Charset* each : {&charset, &Charset::any_bytes()}) {
      const std::string key = as_key(*each, text);
      ASSERT_EQ(each->encode(key), text);
      ASSERT_NO_THROW(static_cast<void>(nlohmann::json(key).dump()));
    }
    const nlohmann::json state = {{"labels", {text}}};
    ASSERT_EQ(parse_exactly(dump_exactly(state)), state);
  }
}

}  // namespace
}  // namespace walferry::postgres
