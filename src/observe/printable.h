#pragma once

#include <fmt/core.h>

#include <string>
#include <string_view>

#include "config/pattern.h"
#include "model/utf8.h"

namespace walferry::observe {

// Writes control characters, and bytes that are not UTF-8, as \xNN.
[[nodiscard]] inline std::string printable(std::string_view text) {
  // The control characters are those below the space, and DEL with the C1 block after it.
  return replace_bytes(
      text, [](char32_t c) { return c >= 0x20 && (c < 0x7f || c > 0x9f); },
      [](unsigned char byte) { return fmt::format("\\x{:02x}", byte); });
}

// As a pattern would name it, so that two tables never read alike.
[[nodiscard]] inline std::string printable(const TableName& name) {
  return printable(TablePattern::of(name).text());
}

}  // namespace walferry::observe
