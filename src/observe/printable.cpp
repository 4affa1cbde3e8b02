#include "observe/printable.h"

#include <fmt/core.h>

#include "config/pattern.h"
#include "model/utf8.h"

namespace walferry::observe {

std::string printable(std::string_view text) {
  // The control characters are those below the space, and DEL with the C1 block after it.
  return replace_bytes(
      text, [](char32_t c) { return c >= 0x20 && (c < 0x7f || c > 0x9f); },
      [](unsigned char byte) { return fmt::format("\\x{:02x}", byte); });
}

std::string printable(const TableName& name) {
  return printable(TablePattern::of(name).text());
}

}  // namespace walferry::observe
