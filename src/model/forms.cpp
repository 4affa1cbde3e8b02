#include "model/forms.h"

#include <fmt/format.h>

#include <algorithm>
#include <limits>

#include "base/each_of.h"
#include "model/values.h"

namespace walferry::values {
namespace {

bool take_prefix(std::string_view& text, std::string_view prefix) {
  if (!text.starts_with(prefix)) return false;
  text.remove_prefix(prefix.size());
  return true;
}

// Takes what comes before `separator`, and the separator if there is one.
std::string_view take_until(std::string_view& text, char separator) {
  const std::string_view part = text.substr(0, text.find(separator));
  text.remove_prefix(std::min(part.size() + 1, text.size()));
  return part;
}

// Reads -100:05:06.7, where the hours have no limit.
std::optional<std::int64_t> parse_duration(std::string_view text) {
  const bool negative = take_prefix(text, "-");
  const auto hours = parse_number<std::uint32_t>(take_until(text, ':'));
  const auto rest = parse_time(fmt::format("00:{}", text));
  if (!hours || !rest) return std::nullopt;
  const Int128 size = (Int128{*hours} * 3600 * kMicrosPerSecond) + *rest;
  const Int128 micros = negative ? -size : size;
  const auto narrow = static_cast<std::int64_t>(micros);
  return narrow == micros ? std::optional(narrow) : std::nullopt;
}

bool take_hstore_string(std::string_view& text, std::vector<Cell>& out, std::string& unescaped) {
  if (!take_prefix(text, "\"")) return false;
  const std::size_t start = unescaped.size();
  while (!text.empty() && text.front() != '"') {
    if (text.front() == '\\' && text.size() > 1) text.remove_prefix(1);
    unescaped += text.front();
    text.remove_prefix(1);
  }
  out.emplace_back(std::string_view(unescaped).substr(start));
  return take_prefix(text, "\"");
}

}  // namespace

Int128 Interval::length() const {
  return (((Int128{months} * 30) + days) * kMicrosPerDay) + micros;
}

std::optional<Interval> parse_interval(std::string_view text) {
  if (text == "infinity") return Interval{.infinite = 1};
  if (text == "-infinity") return Interval{.infinite = -1};
  if (text.empty()) return std::nullopt;
  Interval interval;
  while (!text.empty()) {
    take_prefix(text, "+");
    const std::string_view number = take_until(text, ' ');
    if (number.find(':') != std::string_view::npos) {
      const auto micros = parse_duration(number);
      if (!micros || !text.empty()) return std::nullopt;
      interval.micros = *micros;
      break;
    }
    std::string_view unit = take_until(text, ' ');
    if (unit.ends_with('s')) unit.remove_suffix(1);
    const auto count = parse_number<std::int32_t>(number);
    if (!count || (unit != "year" && unit != "mon" && unit != "day")) return std::nullopt;
    (unit == "day" ? interval.days : interval.months) +=
        std::int64_t{*count} * (unit == "year" ? 12 : 1);
  }
  return interval;
}

std::string format_interval(Int128 length) {
  // The days have 32 bits. What they cannot hold goes into the hours.
  constexpr Int128 kMostDays = std::numeric_limits<std::int32_t>::max();
  const Int128 days = std::clamp(length / kMicrosPerDay, -kMostDays - 1, kMostDays);
  const auto micros = static_cast<std::int64_t>(length - (days * kMicrosPerDay));
  const std::string time = format_time(micros < 0 ? -std::max(micros, -kInfinity) : micros);
  return fmt::format("{} days {}{}", days, micros < 0 ? "-" : "", time);
}

bool split_vector(std::string_view text, std::vector<Cell>& out) {
  out.clear();
  if (!take_prefix(text, "[") || !text.ends_with(']')) return false;
  text.remove_suffix(1);
  while (!text.empty()) out.emplace_back(take_until(text, ','));
  return true;
}

std::string format_vector(const std::vector<std::optional<std::string>>& numbers) {
  const auto texts = each_of(numbers, [](const auto& number) { return number.value_or("0"); });
  return fmt::format("[{}]", fmt::join(texts, ","));
}

bool split_hstore(std::string_view text, std::vector<Cell>& out, std::string& unescaped) {
  out.clear();
  unescaped.clear();
  // Room for all of it, so that the parts which point in here never move.
  unescaped.reserve(text.size());
  while (!text.empty()) {
    if (!out.empty() && !take_prefix(text, ", ")) return false;
    if (!take_hstore_string(text, out, unescaped) || !take_prefix(text, "=>")) return false;
    if (take_prefix(text, "NULL")) {
      out.emplace_back();
    } else if (!take_hstore_string(text, out, unescaped)) {
      return false;
    }
  }
  return true;
}

std::string format_hstore(const std::vector<std::optional<std::string>>& parts) {
  std::string text;
  for (std::size_t at = 0; at < parts.size(); ++at) {
    if (at != 0) text += at % 2 == 0 ? ", " : "=>";
    // An array quotes its elements in the same way.
    const std::string braced = format_array({parts[at]});
    text.append(braced, 1, braced.size() - 2);
  }
  return text;
}

}  // namespace walferry::values
