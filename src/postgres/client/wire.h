#pragma once

#include <endian.h>

#include <concepts>
#include <cstddef>
#include <cstring>
#include <string>
#include <string_view>

#include "base/error.h"

namespace walferry::postgres {

// Reads PostgreSQL's big-endian messages, and never past their end.
class WireReader {
 public:
  explicit WireReader(std::string_view bytes) : bytes_(bytes) {}

  std::string_view bytes(std::size_t count) {
    if (count > bytes_.size()) malformed();
    const std::string_view taken(bytes_.data(), count);
    bytes_.remove_prefix(count);
    return taken;
  }
  char letter() { return bytes(1).front(); }
  template <std::unsigned_integral Number>
  Number number() {
    Number value = 0;
    std::memcpy(&value, bytes(sizeof value).data(), sizeof value);
    if constexpr (sizeof value == 8) return be64toh(value);
    if constexpr (sizeof value == 4) return be32toh(value);
    if constexpr (sizeof value == 2) return be16toh(value);
    return value;
  }
  std::string_view string() {
    const std::string_view text = bytes(bytes_.find('\0'));
    bytes_.remove_prefix(1);
    return text;
  }
  [[nodiscard]] std::string_view rest() const { return bytes_; }

  [[noreturn]] static void malformed() {
    fail(Fault::kTransient, "PostgreSQL sent a message that makes no sense");
  }

 private:
  std::string_view bytes_;
};

template <std::unsigned_integral Number>
void append_number(std::string& out, Number value) {
  for (std::size_t byte = sizeof(Number); byte-- > 0;) {
    out += static_cast<char>(value >> (byte * 8));
  }
}

}  // namespace walferry::postgres
