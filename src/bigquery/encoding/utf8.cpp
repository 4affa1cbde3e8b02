#include "bigquery/encoding/utf8.h"

#include <array>
#include <bit>

namespace walferry::bigquery {

std::optional<char32_t> take_character(std::string_view& text) {
  constexpr std::array<char32_t, 5> kLeastOfLength{0, 0, 0x80, 0x800, 0x10000};
  const auto lead = static_cast<unsigned char>(text.front());
  const auto length = static_cast<std::size_t>(std::countl_one(lead));
  text.remove_prefix(1);
  if (length == 0) return lead;
  if (length == 1 || length > 4 || text.size() < length - 1) return std::nullopt;

  char32_t character = lead & (0x7FU >> length);
  for (const unsigned char next : text.substr(0, length - 1)) {
    if ((next & 0xC0U) != 0x80) return std::nullopt;
    character = (character << 6U) | (next & 0x3FU);
  }
  const bool surrogate = character >= 0xD800 && character <= 0xDFFF;
  if (character < kLeastOfLength[length] || character > 0x10FFFF || surrogate) return std::nullopt;
  text.remove_prefix(length - 1);
  return character;
}

bool is_utf8(std::string_view text) {
  while (!text.empty()) {
    if (static_cast<unsigned char>(text.front()) < 0x80) {
      text.remove_prefix(1);
    } else if (!take_character(text)) {
      return false;
    }
  }
  return true;
}

std::string repair_utf8(std::string_view text) {
  std::string repaired;
  while (!text.empty()) {
    const std::string_view before = text;
    const bool valid = take_character(text).has_value();
    repaired += valid ? before.substr(0, before.size() - text.size()) : "\xEF\xBF\xBD";
  }
  return repaired;
}

}  // namespace walferry::bigquery
