#include "model/utf8.h"

#include <array>
#include <bit>

namespace walferry {

std::size_t utf8_size(std::string_view text) {
  constexpr std::array<char32_t, 5> kLeastOfSize{0, 0, 0x80, 0x800, 0x10000};
  if (text.empty()) return 0;
  const auto lead = static_cast<unsigned char>(text.front());
  const auto size = static_cast<std::size_t>(std::countl_one(lead));
  if (size == 0) return 1;
  if (size == 1 || size > 4 || text.size() < size) return 0;

  char32_t character = lead & (0x7FU >> size);
  for (const unsigned char next : text.substr(1, size - 1)) {
    if ((next & 0xC0U) != 0x80) return 0;
    character = (character << 6U) | (next & 0x3FU);
  }
  const bool surrogate = character >= 0xD800 && character <= 0xDFFF;
  return character < kLeastOfSize.at(size) || character > 0x10FFFF || surrogate ? 0 : size;
}

bool is_ascii(std::string_view text) {
  // Without an early exit, the compiler takes many bytes at a time.
  unsigned char all = 0;
  for (const unsigned char byte : text) all |= byte;
  return all < 0x80;
}

}  // namespace walferry
