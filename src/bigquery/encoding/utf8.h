#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>

namespace walferry::bigquery {

// Takes the first character off `text`, which is not empty. Of invalid UTF-8 it takes one byte,
// and gives none.
[[nodiscard]] std::optional<char32_t> take_character(std::string_view& text);

[[nodiscard]] bool is_utf8(std::string_view text);
// With U+FFFD for each invalid byte.
[[nodiscard]] std::string repair_utf8(std::string_view text);

}  // namespace walferry::bigquery
