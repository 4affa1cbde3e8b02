#include "model/utf8.h"

#include <gtest/gtest.h>

namespace walferry {
namespace {

std::string marked(std::string_view text) {
  return replace_bytes(text, [](char32_t c) { return c != U'\u00FC'; }, [](char) { return '?'; });
}

TEST(Utf8, RefusesEachByteOfOverlongFormsSurrogatesAndCutCharacters) {
  for (const std::string text : {"\xC1\xBF", "\xE0\x9F\xBF", "\xED\xA0\x80", "\xF4\x90\x80\x80",
                                 "\xE2\x82", "\x80", "\xF8\x88\x80\x80\x80"}) {
    EXPECT_EQ(utf8_size(text), 0);
    EXPECT_EQ(marked(text), std::string(text.size(), '?'));
    EXPECT_EQ(marked("a" + text + "\u20AC"), "a" + std::string(text.size(), '?') + "\u20AC");
  }
}

TEST(Utf8, KeepsTheCharactersThatAreAskedFor) {
  EXPECT_EQ(marked("a\u00E9\u00FC\u20AC\uFFFF\U0010FFFF"), "a\u00E9??\u20AC\uFFFF\U0010FFFF");
  EXPECT_EQ(utf8_size("\U0010FFFFz"), 4);
  EXPECT_EQ(utf8_size(""), 0);
}

}  // namespace
}  // namespace walferry
