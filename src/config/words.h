#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>

// Text as people type it. Nothing here depends on the locale.
namespace walferry {

using Words = std::span<const std::string_view>;

[[nodiscard]] constexpr bool is_digit(char c) {
  return c >= '0' && c <= '9';
}
[[nodiscard]] constexpr bool is_letter(char c) {
  return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z');
}
[[nodiscard]] constexpr bool is_space(char c) {
  return c == ' ' || (c >= '\t' && c <= '\r');
}
// As in a TOML key that needs no quotes.
[[nodiscard]] constexpr bool is_bare(char c) {
  return is_letter(c) || is_digit(c) || c == '_' || c == '-';
}
[[nodiscard]] constexpr bool contains(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

[[nodiscard]] std::string_view trim(std::string_view text);
// Takes off `text` what comes before the first of `separators`, and that one too. Gives the former.
std::string_view take_until(std::string_view& text, const char* separators);
[[nodiscard]] std::string lower_case(std::string_view text);

// The word that `typed` is most likely a slip for, if any.
[[nodiscard]] std::optional<std::string_view> nearest_word(std::string_view typed, Words words);
// "a, b and c", with `last` before the last.
[[nodiscard]] std::string join_words(Words words, std::string_view last);

// A value in quotes and cut short, for a message; withheld if it may hold a password.
[[nodiscard]] std::string shown(std::string_view value);

// The variable's value; empty if it is not set.
[[nodiscard]] std::string environment(const char* name);

}  // namespace walferry
