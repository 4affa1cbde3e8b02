#include "config/units.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <span>

#include "config/words.h"

namespace walferry {
namespace {

struct Unit {
  std::string_view spellings;  // Each between spaces.
  double worth = 0;
};

constexpr std::array<Unit, 5> kTimeUnits = {{{" ms msec millisecond milliseconds ", 1},
                                             {" s sec secs second seconds ", 1e3},
                                             {" m min mins minute minutes ", 60e3},
                                             {" h hr hour hours ", 3600e3},
                                             {" d day days ", 86400e3}}};
constexpr std::array<Unit, 5> kSizeUnits = {{{" b byte bytes ", 1},
                                             {" k ki kb kib ", 0x1p10},
                                             {" m mi mb mib ", 0x1p20},
                                             {" g gi gb gib ", 0x1p30},
                                             {" t ti tb tib ", 0x1p40}}};
// Past this a double no longer holds every whole number.
constexpr double kLargest = 0x1p53;

// Takes one number and its unit off the front of `text`.
std::optional<double> take_quantity(std::string_view& text, std::span<const Unit> units) {
  if (text.empty() || !is_digit(text.front())) return std::nullopt;
  double number = 0;
  const auto [end, error] =
      std::from_chars(text.begin(), text.end(), number, std::chars_format::fixed);
  if (error != std::errc()) return std::nullopt;
  text = trim(std::string_view(end, text.end()));
  const std::string_view word(text.begin(), std::ranges::find_if_not(text, is_letter));
  text = trim(text.substr(word.size()));
  for (const Unit& unit : units) {
    if (contains(unit.spellings, " " + lower_case(word) + " ")) return number * unit.worth;
  }
  return std::nullopt;
}

std::optional<std::int64_t> parse_sum(std::string_view text, std::span<const Unit> units) {
  text = trim(text);
  if (text == "0") return 0;
  if (text.empty()) return std::nullopt;
  double total = 0;
  while (!text.empty()) {
    const std::optional<double> part = take_quantity(text, units);
    if (!part) return std::nullopt;
    total += *part;
  }
  // Rounding a small amount to 0 would often turn it into "off".
  if (total > kLargest || (total > 0 && total < 1)) return std::nullopt;
  return std::llround(total);
}

}  // namespace

std::optional<std::chrono::milliseconds> parse_duration(std::string_view text) {
  return std::optional<std::chrono::milliseconds>(parse_sum(text, kTimeUnits));
}

std::optional<std::uint64_t> parse_size(std::string_view text) {
  return parse_sum(text, kSizeUnits);
}

std::string format_seconds(double seconds) {
  if (seconds <= 0) return "0 s";
  if (seconds < 0.9995) return fmt::format("{:.0f} ms", seconds * 1000);
  if (seconds < 10) return fmt::format("{:.2g} s", seconds);
  const std::int64_t whole = std::llround(std::min(seconds, kLargest));
  const auto pair = [](std::int64_t large, const char* large_unit, std::int64_t small,
                       const char* small_unit) {
    return small == 0 ? fmt::format("{} {}", large, large_unit)
                      : fmt::format("{} {} {} {}", large, large_unit, small, small_unit);
  };
  if (whole < 60) return fmt::format("{} s", whole);
  if (whole < 3600) return pair(whole / 60, "min", whole % 60, "s");
  if (whole < 86400) return pair(whole / 3600, "h", whole % 3600 / 60, "min");
  return pair(whole / 86400, "d", whole % 86400 / 3600, "h");
}

std::string format_size(std::uint64_t bytes) {
  constexpr std::array kNames = {"B", "KiB", "MiB", "GiB", "TiB", "PiB"};
  auto amount = static_cast<double>(bytes);
  std::size_t unit = 0;
  for (; amount >= 1024 && unit + 1 < kNames.size(); ++unit) amount /= 1024;
  const int decimals = amount < 100 && amount != std::floor(amount) ? 1 : 0;
  return fmt::format("{:.{}f} {}", amount, decimals, kNames.at(unit));
}

std::string format_count(std::uint64_t count) {
  if (count < 1000) return std::to_string(count);
  return fmt::format("{},{:03}", format_count(count / 1000), count % 1000);
}

std::string counted(std::uint64_t count, const char* noun) {
  return fmt::format("{} {}{}", format_count(count), noun, count == 1 ? "" : "s");
}

}  // namespace walferry
