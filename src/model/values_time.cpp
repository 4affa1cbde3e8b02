#include <fmt/core.h>

#include <cstddef>

#include "model/values.h"

namespace walferry::values {
namespace {

bool take(std::string_view& text, char expected) {
  if (!text.starts_with(expected)) return false;
  text.remove_prefix(1);
  return true;
}

// Takes up to `most` digits, and gives how many there were.
std::size_t take_digits(std::string_view& text, std::size_t most, int& value) {
  std::size_t count = 0;
  value = 0;
  for (; count < most && count < text.size() && text[count] >= '0' && text[count] <= '9'; ++count) {
    value = (value * 10) + (text[count] - '0');
  }
  text.remove_prefix(count);
  return count;
}

bool take_pair(std::string_view& text, int highest, int& value) {
  if (text.size() < 2) return false;
  const auto tens = static_cast<unsigned>(text[0] - '0');
  const auto ones = static_cast<unsigned>(text[1] - '0');
  text.remove_prefix(2);
  value = static_cast<int>((tens * 10) + ones);
  return tens <= 9 && ones <= 9 && value <= highest;
}

// Takes the era from the end of `text`, and the date from its start.
bool take_date(std::string_view& text, std::int64_t& days) {
  const bool before_christ = text.ends_with(" BC");
  if (before_christ) text.remove_suffix(3);
  int year = 0;
  int month = 0;
  int day = 0;
  if (take_digits(text, 7, year) < 4 || !take(text, '-') || !take_pair(text, 12, month) ||
      !take(text, '-') || !take_pair(text, 31, day) || year == 0 || month == 0 || day == 0) {
    return false;
  }
  if (before_christ) year = 1 - year;
  days = days_from_civil(year, month, day);
  return day <= 28 || month == 12 || days < days_from_civil(year, month + 1, 1);
}

bool take_time(std::string_view& text, std::int64_t& micros) {
  int hour = 0;
  int minute = 0;
  int second = 0;
  if (!take_pair(text, 24, hour) || !take(text, ':') || !take_pair(text, 59, minute) ||
      !take(text, ':') || !take_pair(text, 59, second)) {
    return false;
  }
  int fraction = 0;
  if (take(text, '.')) {
    std::size_t digits = take_digits(text, 6, fraction);
    if (digits == 0) return false;
    for (; digits < 6; ++digits) fraction *= 10;
  }
  micros = (((hour * 3600) + (minute * 60) + second) * kMicrosPerSecond) + fraction;
  return micros <= kMicrosPerDay;
}

// Takes +HH, +HH:MM or +HH:MM:SS, if there is an offset at all.
bool take_offset(std::string_view& text, std::int64_t& micros) {
  const bool west = take(text, '-');
  if (!west && !take(text, '+')) return true;
  int hour = 0;
  int minute = 0;
  int second = 0;
  if (!take_pair(text, 23, hour) || (take(text, ':') && !take_pair(text, 59, minute)) ||
      (take(text, ':') && !take_pair(text, 59, second))) {
    return false;
  }
  micros = ((hour * 3600) + (minute * 60) + second) * (west ? -kMicrosPerSecond : kMicrosPerSecond);
  return true;
}

std::optional<std::int64_t> parse_infinity(std::string_view text) {
  if (text == "infinity") return kInfinity;
  if (text == "-infinity") return kMinusInfinity;
  return std::nullopt;
}

// A date, with `rest` between it and its era.
std::string format_day(std::int64_t days, std::string_view rest) {
  // The estimate is off by a year at most.
  std::int64_t year = 1970 + (days * 400 / 146'097) + 1;
  while (days_from_civil(year, 1, 1) > days) --year;
  int month = 12;
  while (days_from_civil(year, month, 1) > days) --month;
  const std::int64_t day = days - days_from_civil(year, month, 1) + 1;
  return fmt::format("{:04}-{:02}-{:02}{}{}", year > 0 ? year : 1 - year, month, day, rest,
                     year > 0 ? "" : " BC");
}

}  // namespace

std::optional<std::int64_t> parse_date(std::string_view text) {
  std::string_view rest = text;
  std::int64_t days = 0;
  if (take_date(rest, days) && rest.empty()) return days;
  return parse_infinity(text);
}

std::optional<std::int64_t> parse_time(std::string_view text) {
  std::int64_t micros = 0;
  if (take_time(text, micros) && text.empty()) return micros;
  return std::nullopt;
}

// Inlined, its steps keep the text in registers.
[[gnu::flatten]] std::optional<std::int64_t> parse_timestamp(std::string_view text) {
  std::string_view rest = text;
  std::int64_t days = 0;
  std::int64_t time = 0;
  std::int64_t offset = 0;
  if (!take_date(rest, days) || !take(rest, ' ') || !take_time(rest, time) ||
      !take_offset(rest, offset) || !rest.empty()) {
    return parse_infinity(text);
  }
  constexpr std::int64_t kLastDay = (kInfinity / kMicrosPerDay) - 2;
  if (days > kLastDay) return kInfinity - 1;
  if (days < -kLastDay) return kMinusInfinity + 1;
  return (days * kMicrosPerDay) + time - offset;
}

std::string format_date(std::int64_t days) {
  if (days == kInfinity) return "infinity";
  if (days == kMinusInfinity) return "-infinity";
  return format_day(days, "");
}

std::string format_time(std::int64_t micros) {
  const std::int64_t seconds = micros / kMicrosPerSecond;
  std::string text = fmt::format("{:02}:{:02}:{:02}.{:06}", seconds / 3600, seconds / 60 % 60,
                                 seconds % 60, micros % kMicrosPerSecond);
  text.erase(text.find_last_not_of('0') + 1);
  if (text.ends_with('.')) text.pop_back();
  return text;
}

std::string format_timestamp(std::int64_t micros, bool with_zone) {
  if (micros == kInfinity || micros == kMinusInfinity) return format_date(micros);
  const std::int64_t rest = micros % kMicrosPerDay;
  const std::int64_t days = (micros / kMicrosPerDay) - (rest < 0 ? 1 : 0);
  const std::string time = format_time(rest < 0 ? rest + kMicrosPerDay : rest);
  return format_day(days, " " + time + (with_zone ? "+00" : ""));
}

}  // namespace walferry::values
