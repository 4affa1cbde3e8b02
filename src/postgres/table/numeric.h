#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace walferry::postgres {

// A numeric as the server sends it in binary: digits to the base 10,000. It borrows its bytes.
class Numeric {
 public:
  explicit Numeric(std::string_view bytes);

  // The number times 10^scale, if it shows just that many decimals and 64 bits can hold it.
  [[nodiscard]] std::optional<std::int64_t> scaled(int scale) const;
  // As the server prints it.
  void append_text(std::string& out) const;

 private:
  // The digit that counts 10,000^power.
  [[nodiscard]] unsigned digit(int power) const;

  int weight_ = 0;  // The first digit's power.
  std::uint16_t sign_ = 0;
  int decimals_ = 0;
  std::string_view digits_;
};

}  // namespace walferry::postgres
