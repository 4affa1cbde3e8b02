#include <algorithm>
#include <cstdlib>

#include "base/error.h"
#include "config/url.h"
#include "config/values.h"
#include "config/words.h"

namespace walferry {
namespace {

// Gives the text for `value`, which follows `before` (expanded) and precedes `after` (as written).
using Escape = std::string (*)(std::string_view before, std::string_view value,
                               std::string_view after);

std::string variable_value(std::string_view name) {
  const auto is_name_part = [](char c) { return is_letter(c) || is_digit(c) || c == '_'; };
  if (name.empty() || is_digit(name.front()) || !std::ranges::all_of(name, is_name_part)) {
    fail(Fault::kConfig,
         "a variable is written ${{NAME}}, with letters, digits and _ only; for a literal ${{ "
         "write $${{");
  }
  const char* value = secure_getenv(std::string(name).c_str());
  if (value == nullptr) {
    fail(Fault::kConfig, "the environment variable {} is not set; set it, or remove ${{{}}}", name,
         name);
  }
  return value;
}

std::string expand(std::string_view text, Escape escape) {
  std::string result;
  while (!text.empty()) {
    if (text.starts_with("$${")) {
      result += "${";
      text.remove_prefix(3);
    } else if (text.starts_with("${")) {
      const std::size_t end = text.find('}');
      const std::string value =
          variable_value(end == std::string_view::npos ? "" : text.substr(2, end - 2));
      text.remove_prefix(end + 1);
      result += escape(result, value, text);
    } else {
      result += text.front();
      text.remove_prefix(1);
    }
  }
  return result;
}

// `before` starts behind the scheme.
std::string escape_in_url(std::string_view before, std::string_view value, std::string_view after) {
  if (contains(before, "?")) {
    const bool in_value = contains(before.substr(before.find_last_of("?&")), "=");
    return in_value ? percent_encode(value) : std::string(value);
  }
  const std::size_t next = after.find_first_of("@/?");
  const bool in_login = before.find_first_of("@/") == std::string_view::npos &&
                        next != std::string_view::npos && after[next] == '@';
  if (!in_login) return std::string(value);
  // With no colon written, the variable may be the whole of user:password.
  const bool colon_is_written = contains(before, ":") || contains(after.substr(0, next), ":");
  const std::size_t colon = colon_is_written ? std::string_view::npos : value.find(':');
  if (colon == std::string_view::npos) return percent_encode(value);
  return percent_encode(value.substr(0, colon)) + ":" + percent_encode(value.substr(colon + 1));
}

bool ends_in_keyword_value(std::string_view text) {
  bool in_value = false;
  bool quoted = false;
  bool empty = true;
  for (std::size_t at = 0; at < text.size(); ++at) {
    const char c = text[at];
    if (!in_value) {
      in_value = c == '=';
      empty = true;
    } else if (c == '\'' && (quoted || empty)) {
      quoted = !quoted;
      in_value = quoted;
    } else if (is_space(c) && !quoted) {
      in_value = empty;
    } else {
      at += c == '\\' ? 1 : 0;
      empty = false;
    }
  }
  return in_value;
}

std::string escape_in_keywords(std::string_view before, std::string_view value,
                               std::string_view after) {
  if (!ends_in_keyword_value(before)) return std::string(value);
  // With nothing after its `=`, a keyword would take the next pair as its value.
  if (value.empty() && trim(before).ends_with('=') && after.starts_with(' ')) return "''";
  std::string text;
  for (const char c : value) {
    if (c == '\\' || c == '\'' || is_space(c)) text += '\\';
    text += c;
  }
  return text;
}

std::string escape_for_place(std::string_view before, std::string_view value,
                             std::string_view after) {
  const std::size_t scheme_end = before.find("://");
  if (scheme_end == std::string_view::npos || before.find('=') < scheme_end) {
    return escape_in_keywords(before, value, after);
  }
  return escape_in_url(before.substr(scheme_end + 3), value, after);
}

}  // namespace

std::string expand_variables(std::string_view text) {
  return expand(text, [](std::string_view, std::string_view value, std::string_view) {
    return std::string(value);
  });
}

std::string expand_url_variables(std::string_view text) {
  return expand(text, escape_for_place);
}

}  // namespace walferry
