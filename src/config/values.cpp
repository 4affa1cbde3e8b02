#include "config/values.h"

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <set>

#include "config/naming.h"
#include "config/units.h"
#include "config/url.h"
#include "model/values.h"

namespace walferry {
namespace {

using std::chrono::milliseconds;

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

bool is_single(const Node& node) {
  return node.kind == Node::Kind::kText || node.kind == Node::Kind::kNumber ||
         node.kind == Node::Kind::kBool;
}

// The value is shown as written, since what a variable holds may be a secret.
[[noreturn]] void refuse_value(const Node& node, std::string_view wanted) {
  std::string given = node.kind == Node::Kind::kText ? shown(node.text) : node.text;
  if (node.kind == Node::Kind::kTable) given = "a section";
  if (node.kind == Node::Kind::kList) given = "a list";
  if (node.kind == Node::Kind::kDate) given = "a date or time";
  node.refuse(fmt::format("it must be {}, not {}", wanted, given));
}

// Any single value as text; empty for the other kinds.
std::string single_value(const Node& node) {
  if (!is_single(node)) return "";
  return at_place(node, [&] { return expand_variables(node.text); });
}

std::string checked_text(const Node& node, std::string (*expand)(std::string_view)) {
  if (node.kind != Node::Kind::kText) refuse_value(node, "text in quotes");
  std::string text = at_place(node, [&] { return expand(node.text); });
  if (trim(text).empty()) node.refuse("it is empty; give a value, or leave it out");
  if (text.find('\0') != std::string::npos) node.refuse("it holds a NUL; remove that");
  return text;
}

std::string word_of(const Node& node) {
  std::string word = lower_case(trim(single_value(node)));
  std::ranges::replace(word, '-', '_');
  return word;
}

}  // namespace

std::string expand_variables(std::string_view text) {
  return expand(text, [](std::string_view, std::string_view value, std::string_view) {
    return std::string(value);
  });
}

std::string expand_url_variables(std::string_view text) {
  return expand(text, [](std::string_view before, std::string_view value, std::string_view after) {
    const std::size_t scheme_end = before.find("://");
    if (scheme_end == std::string_view::npos || before.find('=') < scheme_end) {
      return escape_in_keywords(before, value, after);
    }
    return escape_in_url(before.substr(scheme_end + 3), value, after);
  });
}

std::string as_text(const Node& node) {
  return checked_text(node, expand_variables);
}

std::string as_url(const Node& node) {
  return std::string(trim(checked_text(node, expand_url_variables)));
}

std::string as_checked_url(const Node& node, const std::function<void(const std::string&)>& check) {
  std::string url = as_url(node);
  at_place(node, [&] { check(url); });
  return url;
}

std::string as_template(const Node& node) {
  std::string text = as_text(node);
  if (expand_template(text, "", {}).find_first_of("{}") != std::string::npos) {
    node.refuse(shown(node.text) + " may have only {source}, {schema} and {table} in braces");
  }
  return text;
}

std::string as_file(const Node& node) {
  std::string path = as_text(node);
  std::error_code error;
  if (!std::filesystem::exists(path, error) || std::filesystem::is_directory(path, error)) {
    refuse_value(node, "the path of a file that exists");
  }
  return path;
}

std::string as_folder(const Node& node) {
  std::string path = as_text(node);
  std::error_code error;
  if (!std::filesystem::is_directory(path, error)) {
    refuse_value(node, "the path of a folder that exists");
  }
  return path;
}

bool as_bool(const Node& node) {
  const std::string word = word_of(node);
  if (word != "true" && word != "false") refuse_value(node, "true or false");
  return word == "true";
}

std::uint64_t as_integer(const Node& node, std::uint64_t least, std::uint64_t most) {
  const auto number = values::parse_number<std::uint64_t>(trim(single_value(node)));
  if (!number || *number < least || *number > most) {
    refuse_value(node, fmt::format("a whole number from {} to {}", least, most));
  }
  return *number;
}

double as_real(const Node& node, double least, double most) {
  const auto number = values::parse_number<double>(trim(single_value(node)));
  if (number && *number >= least && *number <= most) return *number;
  refuse_value(node, fmt::format("a number from {} to {}", least, most));
}

std::uint64_t as_size(const Node& node, std::uint64_t least, std::uint64_t most) {
  const auto size = parse_size(single_value(node));
  if (!size) refuse_value(node, R"(a size with its unit, such as "64MiB" or "10GiB")");
  if (*size < least || *size > most) {
    refuse_value(node, fmt::format("from {} to {}", format_size(least), format_size(most)));
  }
  return *size;
}

milliseconds as_duration(const Node& node, milliseconds least, milliseconds most) {
  const auto duration = parse_duration(single_value(node));
  if (!duration) refuse_value(node, R"(a duration with its unit, such as "500ms", "10s" or "5m")");
  if (*duration < least || *duration > most) {
    const auto text = [](std::chrono::duration<double> d) { return format_seconds(d.count()); };
    refuse_value(node, fmt::format("from {} to {}", text(least), text(most)));
  }
  return *duration;
}

std::chrono::seconds as_seconds(const Node& node, std::chrono::seconds most) {
  const milliseconds duration = as_duration(node, milliseconds(0), most);
  if (duration.count() % 1000 != 0) refuse_value(node, "a whole number of seconds");
  return std::chrono::duration_cast<std::chrono::seconds>(duration);
}

TablePattern as_pattern(const Node& node) {
  const std::string text = as_text(node);
  return at_place(node, [&] { return TablePattern::parse(text); });
}

std::vector<const Node*> as_list(const Node& node) {
  if (is_single(node)) return {&node};
  if (node.kind != Node::Kind::kList) refuse_value(node, R"(a list, such as ["a", "b"])");
  std::vector<const Node*> items;
  items.reserve(node.children.size());
  for (const Node& item : node.children) items.push_back(&item);
  return items;
}

std::vector<std::string> as_texts(const Node& node) {
  std::vector<std::string> texts;
  std::set<std::string> seen;
  for (const Node* item : as_list(node)) {
    texts.push_back(as_text(*item));
    if (!seen.insert(texts.back()).second) {
      item->refuse(shown(item->text) + " is listed twice; keep one");
    }
  }
  return texts;
}

const std::vector<Node>& as_entries(const Node& node) {
  if (node.kind != Node::Kind::kTable) {
    node.refuse(fmt::format("it must be a section; write [{}] and its keys below it", node.path));
  }
  return node.children;
}

bool is_word(const Node& node, std::string_view word) {
  return word_of(node) == word;
}

std::size_t as_word(const Node& node, Words words) {
  const auto found = std::ranges::find(words, word_of(node));
  if (found == words.end()) refuse_value(node, join_words(words, "or"));
  return static_cast<std::size_t>(found - words.begin());
}

}  // namespace walferry
