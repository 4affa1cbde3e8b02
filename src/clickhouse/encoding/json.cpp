#include "clickhouse/encoding/json.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>

#include "model/values.h"

namespace walferry::clickhouse {
namespace {

constexpr std::string_view kJsonSpace = " \t\n\r";
constexpr std::string_view kJsonMarks = "{}[],:";

// Cuts valid JSON into strings, bare words and single marks. Empty at the end.
std::string_view take_json_token(std::string_view& text) {
  text.remove_prefix(std::min(text.find_first_not_of(kJsonSpace), text.size()));
  std::size_t size = 1;
  if (text.starts_with('"')) {
    while (text[size] != '"') size += text[size] == '\\' ? 2 : 1;
    ++size;
  } else if (!text.empty() && kJsonMarks.find(text.front()) == std::string_view::npos) {
    size = text.find_first_of(",]} \t\n\r");
  }
  const std::string_view token = text.substr(0, size);
  text.remove_prefix(token.size());
  return token;
}

int depth_change(std::string_view token) {
  if (token == "{" || token == "[") return 1;
  return token == "}" || token == "]" ? -1 : 0;
}

bool is_json(std::string_view text) {
  // The library would take a NUL for the end.
  return text.find('\0') == std::string_view::npos && nlohmann::json::accept(text);
}

bool is_json_object(std::string_view text) {
  return is_json(text) && take_json_token(text) == "{";
}

bool is_too_long_an_integer(std::string_view token) {
  return token.find_first_not_of("-0123456789") == std::string_view::npos &&
         !values::parse_number<std::int64_t>(token) && !values::parse_number<std::uint64_t>(token);
}

std::string json_quoted(const std::string& text) {
  return nlohmann::json(text).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

std::string html_safe_quoted(const std::string& characters) {
  std::string text;
  for (const char c : json_quoted(characters)) {
    const bool special = c == '<' || c == '>' || c == '&';
    text += special ? fmt::format("\\u{:04x}", static_cast<int>(c)) : std::string(1, c);
  }
  return text;
}

// Of the value that starts with `token`, whose rest is taken from `text`. Numbers keep their
// digits, which the library's would not.
std::string compact_value(std::string_view token, std::string_view& text) {
  const auto characters = [](std::string_view quoted) {
    return nlohmann::json::parse(quoted).get<std::string>();
  };
  if (token.starts_with('"')) return html_safe_quoted(characters(token));
  if (token != "{" && token != "[") return std::string(without_trailing_zeros(token));
  std::vector<std::string> parts;
  std::map<std::string, std::string> members;
  for (auto next = take_json_token(text); depth_change(next) >= 0; next = take_json_token(text)) {
    if (next == ",") continue;
    if (token == "[") {
      parts.push_back(compact_value(next, text));
      continue;
    }
    take_json_token(text);
    const std::string_view first = take_json_token(text);
    members[characters(next)] = compact_value(first, text);
  }
  for (const auto& [key, value] : members) parts.push_back(html_safe_quoted(key) + ":" + value);
  return fmt::format("{}{}{}", token, fmt::join(parts, ","), token == "[" ? ']' : '}');
}

}  // namespace

std::string_view without_trailing_zeros(std::string_view number) {
  if (number.find('.') == std::string_view::npos ||
      number.find_first_of("eE") != std::string_view::npos) {
    return number;
  }
  number = number.substr(0, number.find_last_not_of('0') + 1);
  return number.ends_with('.') ? number.substr(0, number.size() - 1) : number;
}

std::string compact_json(std::string_view text) {
  constexpr int kDeepest = 200;
  if (!is_json(text)) return std::string(text);
  std::string_view rest = text;
  for (int depth = 0; !rest.empty();) {
    depth += depth_change(take_json_token(rest));
    if (depth > kDeepest) return std::string(text);
  }
  const std::string_view first = take_json_token(text);
  return compact_value(first, text);
}

bool fits_json_type(std::string_view text) {
  constexpr int kDeepest = 50;
  if (!is_json_object(text)) return false;
  int depth = 0;
  for (auto token = take_json_token(text); !token.empty(); token = take_json_token(text)) {
    depth += depth_change(token);
    if (depth > kDeepest || is_too_long_an_integer(token)) return false;
  }
  return true;
}

std::optional<std::vector<JsonMember>> split_json_object(std::string_view text) {
  if (!is_json_object(text)) return std::nullopt;
  const auto characters = [](std::string_view token) {
    return nlohmann::json::parse(token).get<std::string>();
  };
  std::vector<JsonMember> members;
  while (take_json_token(text) != "}") {
    const std::string_view key = take_json_token(text);
    if (key == "}") break;
    take_json_token(text);
    const std::string_view first = take_json_token(text);
    for (int depth = depth_change(first); depth > 0;) depth += depth_change(take_json_token(text));
    JsonMember& member = members.emplace_back(JsonMember{characters(key)});
    member.is_string = first.starts_with('"');
    if (first == "null") continue;
    member.value = member.is_string ? characters(first) : std::string(first.data(), text.data());
  }
  return members;
}

std::string format_json_object(const std::vector<JsonMember>& members) {
  std::string text = "{";
  for (const auto& [key, value, is_string] : members) {
    text += (text.size() == 1 ? "" : ", ") + json_quoted(key) + ": ";
    text += value && is_string ? json_quoted(*value) : value.value_or("null");
  }
  return text + "}";
}

}  // namespace walferry::clickhouse
