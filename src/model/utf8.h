#pragma once

#include <cstddef>
#include <string_view>

namespace walferry {

// The size of the UTF-8 character that `text` starts with; 0 if it starts with none.
[[nodiscard]] std::size_t utf8_size(std::string_view text);

[[nodiscard]] bool is_ascii(std::string_view text);

}  // namespace walferry
