#include "config/pattern.h"

#include <algorithm>
#include <vector>

#include "base/error.h"
#include "config/words.h"

namespace walferry {
namespace {

constexpr char kWildcard = TablePattern::kWildcard;
constexpr std::size_t kMaxPatternBytes = 1024;

[[noreturn]] void refuse(std::string_view text, std::string_view cause) {
  fail(Fault::kConfig, "the table pattern {} {}", shown(text), cause);
}

std::vector<std::string> split_parts(std::string_view text) {
  std::vector<std::string> parts(1);
  bool quoted = false;
  for (std::size_t at = 0; at < text.size(); ++at) {
    const char c = text[at];
    if (c == '"' && quoted && text.substr(at + 1).starts_with('"')) {
      parts.back() += text[at++];
    } else if (c == '"') {
      quoted = !quoted;
    } else if (!quoted && c == '.') {
      parts.emplace_back();
    } else if (!quoted && c == ',') {
      refuse(text, R"(has a comma; write a list, as in ["a", "b"], or double-quote the name)");
    } else {
      parts.back() += !quoted && c == '*' ? kWildcard : c;
    }
  }
  if (quoted) refuse(text, "has a double quote that is not closed");
  return parts;
}

// Each literal piece is taken at its first place, which leaves the most for those after it.
bool glob_matches(std::string_view glob, std::string_view name) {
  std::size_t star = glob.find(kWildcard);
  if (star == std::string_view::npos) return glob == name;
  if (!name.starts_with(glob.substr(0, star))) return false;
  name.remove_prefix(star);
  glob.remove_prefix(star + 1);
  for (star = glob.find(kWildcard); star != std::string_view::npos; star = glob.find(kWildcard)) {
    const std::size_t found = name.find(glob.substr(0, star));
    if (found == std::string_view::npos) return false;
    name.remove_prefix(found + star);
    glob.remove_prefix(star + 1);
  }
  return name.ends_with(glob);
}

std::string quote_if_needed(const std::string& name) {
  if (name.find_first_of("\".,* \t") == std::string::npos) return name;
  std::string text = "\"";
  for (const char c : name) text.append(c == '"' ? 2 : 1, c);
  return text + '"';
}

}  // namespace

TablePattern TablePattern::parse(std::string_view text) {
  if (text.size() > kMaxPatternBytes) refuse(text, "is longer than 1,024 bytes");
  if (text.find(kWildcard) != std::string_view::npos) refuse(text, "holds a NUL");
  if (trim(text) != text) refuse(text, "starts or ends with a space; remove it");
  const std::vector<std::string> parts = split_parts(text == "*" ? "*.*" : text);
  if (parts.size() > 2) {
    refuse(text, "has too many dots; write schema.table, and double-quote a name that holds one");
  }
  if (parts.front().empty() || parts.back().empty()) {
    refuse(text, "lacks a name; write it as app.orders, app.* or orders");
  }
  TablePattern pattern;
  pattern.text_ = text;
  pattern.qualified_ = parts.size() == 2;
  pattern.schema_ = pattern.qualified_ ? parts.front() : "public";
  pattern.table_ = parts.back();
  return pattern;
}

TablePattern TablePattern::of(const TableName& name) {
  TablePattern pattern;
  pattern.text_ = quote_if_needed(name.space) + "." + quote_if_needed(name.table);
  pattern.schema_ = name.space;
  pattern.table_ = name.table;
  return pattern;
}

bool TablePattern::matches(const TableName& name) const {
  return glob_matches(schema_, name.space) && glob_matches(table_, name.table);
}

TableName TablePattern::name() const {
  TableName name{schema_, table_};
  std::ranges::replace(name.space, kWildcard, '*');
  std::ranges::replace(name.table, kWildcard, '*');
  return name;
}

std::size_t TablePattern::specificity() const {
  const auto literal = static_cast<std::size_t>(
      std::ranges::count_if(schema_ + table_, [](char c) { return c != kWildcard; }));
  const std::size_t rank = (table_is_exact() ? 2 : 0) + (schema_is_exact() ? 1 : 0);
  return (rank * 2 * kMaxPatternBytes) + literal;
}

}  // namespace walferry
