#include "postgres/table/numeric.h"

#include <algorithm>
#include <array>

#include "postgres/client/wire.h"

namespace walferry::postgres {
namespace {

constexpr std::uint16_t kPositive = 0x0000;
constexpr std::uint16_t kNegative = 0x4000;
constexpr std::uint16_t kNotANumber = 0xC000;
constexpr std::uint16_t kPlusInfinite = 0xD000;
constexpr std::uint16_t kMinusInfinite = 0xF000;
constexpr int kDecimalsPerDigit = 4;
constexpr std::array<unsigned, 5> kTens = {1, 10, 100, 1000, 10'000};

void append_decimals(unsigned digit, int count, std::string& out) {
  for (int place = 1; place <= count; ++place) {
    out += static_cast<char>('0' + (digit / kTens.at(kDecimalsPerDigit - place) % 10));
  }
}

}  // namespace

Numeric::Numeric(std::string_view bytes) {
  WireReader in(bytes);
  const std::size_t count = in.number<std::uint16_t>();
  weight_ = static_cast<std::int16_t>(in.number<std::uint16_t>());
  sign_ = in.number<std::uint16_t>();
  decimals_ = in.number<std::uint16_t>();
  digits_ = in.rest();
  if (digits_.size() != 2 * count) WireReader::malformed();
}

unsigned Numeric::digit(int power) const {
  const std::size_t at = 2 * static_cast<std::size_t>(weight_ - power);
  if (power > weight_ || at >= digits_.size()) return 0;
  return WireReader({&digits_[at], 2}).number<std::uint16_t>();
}

[[gnu::flatten]] std::optional<std::int64_t> Numeric::scaled(int scale) const {
  if ((sign_ != kPositive && sign_ != kNegative) || decimals_ != scale) return std::nullopt;
  std::int64_t value = 0;
  const auto push = [&](unsigned base, unsigned digit) {
    return !__builtin_mul_overflow(value, base, &value) &&
           !__builtin_add_overflow(value, digit, &value);
  };
  const int whole_digits = scale / kDecimalsPerDigit;
  for (int power = weight_; power >= -whole_digits; --power) {
    if (!push(kTens.back(), digit(power))) return std::nullopt;
  }
  const int rest = scale % kDecimalsPerDigit;
  if (!push(kTens[rest], digit(-whole_digits - 1) * kTens[rest] / kTens.back())) {
    return std::nullopt;
  }
  return sign_ == kNegative ? -value : value;
}

void Numeric::append_text(std::string& out) const {
  switch (sign_) {
    case kPositive: break;
    case kNegative: out += '-'; break;
    case kNotANumber: out += "NaN"; return;
    case kPlusInfinite: out += "Infinity"; return;
    case kMinusInfinite: out += "-Infinity"; return;
    default: WireReader::malformed();
  }
  const int first = std::max(weight_, 0);
  out += std::to_string(digit(first));
  for (int power = first - 1; power >= 0; --power) {
    append_decimals(digit(power), kDecimalsPerDigit, out);
  }
  if (decimals_ > 0) out += '.';
  for (int power = -1, left = decimals_; left > 0; --power, left -= kDecimalsPerDigit) {
    append_decimals(digit(power), std::min(left, kDecimalsPerDigit), out);
  }
}

}  // namespace walferry::postgres
