#include "model/expression.h"

#include <algorithm>
#include <cctype>

namespace walferry {
namespace {

bool is_name_character(char c) {
  const auto byte = static_cast<unsigned char>(c);
  return std::isalnum(byte) != 0 || c == '_' || c == '$' || byte >= 0x80;
}

// Takes a quoted token off the front, and returns what is inside it.
std::string take_quoted(std::string_view& text) {
  const char quote = text.front();
  std::string inside;
  std::size_t at = 1;
  for (; at < text.size(); ++at) {
    const bool escape =
        at + 1 < text.size() && (text[at] == '\\' || (text[at] == quote && text[at + 1] == quote));
    if (!escape && text[at] == quote) break;
    inside += text[escape ? ++at : at];
  }
  text.remove_prefix(std::min(at + 1, text.size()));
  return inside;
}

}  // namespace

std::vector<std::string> names_in(std::string_view expression) {
  std::vector<std::string> names;
  while (!expression.empty()) {
    const char first = expression.front();
    if (first == '\'') {
      take_quoted(expression);
    } else if (first == '"' || first == '`') {
      names.push_back(take_quoted(expression));
    } else if (is_name_character(first)) {
      const std::string name(expression.begin(),
                             std::ranges::find_if_not(expression, is_name_character));
      expression.remove_prefix(name.size());
      const std::size_t next = expression.find_first_not_of(' ');
      if (next == std::string_view::npos || expression[next] != '(') names.push_back(name);
    } else {
      expression.remove_prefix(1);
    }
  }
  return names;
}

}  // namespace walferry
