#pragma once

#include <algorithm>
#include <cctype>
#include <string_view>
#include <vector>

namespace walferry::bigquery {

// A piece of a GoogleSQL expression that a user has written.
struct SqlToken {
  std::string_view text;
  // For a word or a quoted name, that name. Empty for a string, a number or a sign.
  std::string_view name;
};

// Leaves out space and comments. Each token's text lies within `sql`.
[[nodiscard]] inline std::vector<SqlToken> sql_tokens(std::string_view sql) {
  const auto is_word = [](unsigned char c) {
    return std::isalnum(c) != 0 || c == '_' || c >= 0x80;
  };
  const auto length_to = [&](std::string_view end, std::size_t at, bool escapes) {
    while (at < sql.size() && !sql.substr(at).starts_with(end)) {
      at += escapes && sql[at] == '\\' ? 2 : 1;
    }
    return std::min(at + end.size(), sql.size());
  };
  std::vector<SqlToken> tokens;
  for (std::size_t length = 0; !sql.empty(); sql.remove_prefix(length)) {
    const auto first = static_cast<unsigned char>(sql.front());
    length = 1;
    if (sql.starts_with("--") || first == '#') {
      length = length_to("\n", 1, false);
    } else if (sql.starts_with("/*")) {
      length = length_to("*/", 2, false);
    } else if (first == '\'' || first == '"' || first == '`') {
      const std::size_t quotes = sql.starts_with("'''") || sql.starts_with(R"(""")") ? 3 : 1;
      length = length_to(sql.substr(0, quotes), quotes, true);
      const bool is_name = first == '`' && length > 2;
      tokens.push_back({sql.substr(0, length), is_name ? sql.substr(1, length - 2) : ""});
    } else if (is_word(first)) {
      length = std::ranges::find_if_not(sql, is_word) - sql.begin();
      const std::string_view word = sql.substr(0, length);
      tokens.push_back({word, std::isdigit(first) != 0 ? "" : word});
    } else if (std::isspace(first) == 0) {
      tokens.push_back({sql.substr(0, 1), {}});
    }
  }
  return tokens;
}

}  // namespace walferry::bigquery
