#include "postgres/table/binary_row.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <limits>

#include "model/values.h"
#include "postgres/client/wire.h"

namespace walferry::postgres {
namespace {

using Wire = BinaryRowReader::Wire;

struct KnownType {
  std::string_view functions;
  Kind kind;
  Wire wire;
};

constexpr std::array kKnownTypes = {
    KnownType{"textout textsend", Kind::kText, Wire::kText},
    KnownType{"varcharout varcharsend", Kind::kText, Wire::kText},
    KnownType{"bpcharout bpcharsend", Kind::kText, Wire::kText},
    KnownType{"nameout namesend", Kind::kText, Wire::kText},
    KnownType{"enum_out enum_send", Kind::kEnum, Wire::kText},
    KnownType{"json_out json_send", Kind::kJson, Wire::kText},
    KnownType{"jsonb_out jsonb_send", Kind::kJson, Wire::kJsonb},
    KnownType{"boolout boolsend", Kind::kBool, Wire::kBool},
    KnownType{"uuid_out uuid_send", Kind::kUuid, Wire::kUuid},
    KnownType{"int2out int2send", Kind::kInt16, Wire::kInteger},
    KnownType{"int4out int4send", Kind::kInt32, Wire::kInteger},
    KnownType{"int8out int8send", Kind::kInt64, Wire::kInteger},
    KnownType{"float4out float4send", Kind::kFloat32, Wire::kFloat},
    KnownType{"float8out float8send", Kind::kFloat64, Wire::kFloat},
    KnownType{"numeric_out numeric_send", Kind::kNumeric, Wire::kNumeric},
    KnownType{"date_out date_send", Kind::kDate, Wire::kDate},
    KnownType{"time_out time_send", Kind::kTime, Wire::kTime},
    KnownType{"timestamp_out timestamp_send", Kind::kTimestamp, Wire::kTimestamp},
    KnownType{"timestamptz_out timestamptz_send", Kind::kTimestampTz, Wire::kTimestamp},
};

// The server counts time from here.
constexpr std::int64_t kEpochDays = values::days_from_civil(2000, 1, 1);

bool serves(const KnownType& known, const CopyColumn& column) {
  // Where these are needed as text, the server writes it.
  constexpr std::array kOnlyNumbers = {Wire::kFloat, Wire::kDate, Wire::kTime, Wire::kTimestamp};
  return known.kind == column.type.kind && !column.type.array &&
         (column.as_numbers || std::ranges::count(kOnlyNumbers, known.wire) == 0);
}

// A numeric as the server sends it in binary: digits to the base 10,000. It borrows its bytes.
class Numeric {
 public:
  explicit Numeric(std::string_view bytes) {
    WireReader in(bytes);
    const std::size_t count = in.number<std::uint16_t>();
    weight_ = static_cast<std::int16_t>(in.number<std::uint16_t>());
    sign_ = in.number<std::uint16_t>();
    decimals_ = in.number<std::uint16_t>();
    digits_ = in.rest();
    if (digits_.size() != 2 * count) WireReader::malformed();
  }

  // The number times 10^scale, if it shows just that many decimals and 64 bits can hold it.
  [[nodiscard]] std::optional<std::int64_t> scaled(int scale) const {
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

  // As the server prints it.
  void append_text(std::string& out) const {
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

 private:
  static constexpr std::uint16_t kPositive = 0x0000;
  static constexpr std::uint16_t kNegative = 0x4000;
  static constexpr std::uint16_t kNotANumber = 0xC000;
  static constexpr std::uint16_t kPlusInfinite = 0xD000;
  static constexpr std::uint16_t kMinusInfinite = 0xF000;
  static constexpr int kDecimalsPerDigit = 4;
  static constexpr std::array<unsigned, 5> kTens = {1, 10, 100, 1000, 10'000};

  static void append_decimals(unsigned digit, int count, std::string& out) {
    for (int place = 1; place <= count; ++place) {
      out += static_cast<char>('0' + (digit / kTens.at(kDecimalsPerDigit - place) % 10));
    }
  }

  // The digit that counts 10,000^power.
  [[nodiscard]] unsigned digit(int power) const {
    const std::size_t at = 2 * static_cast<std::size_t>(weight_ - power);
    if (power > weight_ || at >= digits_.size()) return 0;
    return WireReader({&digits_[at], 2}).number<std::uint16_t>();
  }

  int weight_ = 0;  // The first digit's power.
  std::uint16_t sign_ = 0;
  int decimals_ = 0;
  std::string_view digits_;
};

std::int64_t read_signed(std::string_view bytes) {
  WireReader in(bytes);
  switch (bytes.size()) {
    case 2: return static_cast<std::int16_t>(in.number<std::uint16_t>());
    case 4: return static_cast<std::int32_t>(in.number<std::uint32_t>());
    case 8: return static_cast<std::int64_t>(in.number<std::uint64_t>());
    default: WireReader::malformed();
  }
}

// As text, every NaN is the same one.
void add_float(std::string_view bytes, RowBatch& rows) {
  const std::int64_t bits = read_signed(bytes);
  const double value = bytes.size() == sizeof(float)
                           ? std::bit_cast<float>(static_cast<std::int32_t>(bits))
                           : std::bit_cast<double>(bits);
  if (std::isfinite(value)) {
    rows.add_number(bits);
  } else if (std::isnan(value)) {
    rows.add("NaN");
  } else {
    rows.add(value < 0 ? "-Infinity" : "Infinity");
  }
}

void add_date(std::int64_t days, RowBatch& rows) {
  if (days == std::numeric_limits<std::int32_t>::max()) {
    rows.add("infinity");
  } else if (days == std::numeric_limits<std::int32_t>::min()) {
    rows.add("-infinity");
  } else {
    rows.add_number(days + kEpochDays);
  }
}

void add_timestamp(std::int64_t micros, bool with_zone, RowBatch& rows) {
  constexpr std::int64_t kEpoch = kEpochDays * values::kMicrosPerDay;
  if (micros == values::kInfinity || micros == values::kMinusInfinity) {
    rows.add(values::format_date(micros));
  } else if (micros < values::kInfinity - kEpoch) {
    rows.add_number(micros + kEpoch);
  } else {
    // The server's last thirty years are past what a number can count.
    rows.add(values::format_date((micros / values::kMicrosPerDay) + kEpochDays) + " " +
             values::format_time(micros % values::kMicrosPerDay) + (with_zone ? "+00" : ""));
  }
}

}  // namespace

bool BinaryRowReader::suits(std::span<const CopyColumn> columns) {
  return std::ranges::all_of(columns, [](const CopyColumn& column) {
    return std::ranges::any_of(kKnownTypes,
                               [&](const KnownType& known) { return serves(known, column); });
  });
}

std::optional<BinaryRowReader> BinaryRowReader::make(std::span<const CopyColumn> columns,
                                                     std::span<const std::string> functions) {
  if (functions.size() != columns.size()) return std::nullopt;
  BinaryRowReader reader;
  for (std::size_t at = 0; at < columns.size(); ++at) {
    const auto* known = std::ranges::find(kKnownTypes, functions[at], &KnownType::functions);
    if (known == kKnownTypes.end() || !serves(*known, columns[at])) return std::nullopt;
    reader.fields_.push_back({known->wire, columns[at]});
  }
  return reader;
}

[[gnu::flatten]] void BinaryRowReader::add(CopyRows messages, Version version, RowBatch& rows) {
  for (const std::string_view message : messages) add_row(message, version, rows);
}

void BinaryRowReader::add_row(std::string_view message, Version version, RowBatch& rows) {
  if (message.starts_with(kCopyHeader)) message.remove_prefix(kCopyHeader.size());
  if (message.empty()) return;
  WireReader in(message);
  const auto count = in.number<std::uint16_t>();
  if (count == kCopyTrailer) return;
  if (count != fields_.size()) WireReader::malformed();
  rows.add_row(version, false);
  for (const Field& field : fields_) {
    const auto length = in.number<std::uint32_t>();
    if (length == kNullLength) {
      rows.add(std::nullopt);
    } else {
      add_value(field, in.bytes(length), rows);
    }
  }
  if (!in.rest().empty()) WireReader::malformed();
}

void BinaryRowReader::add_value(const Field& field, std::string_view bytes, RowBatch& rows) {
  WireReader in(bytes);
  switch (field.wire) {
    case Wire::kText: rows.add(bytes); break;
    case Wire::kJsonb:
      if (in.letter() != '\1') WireReader::malformed();
      rows.add(in.rest());
      break;
    case Wire::kBool: rows.add(in.letter() != '\0' ? "t" : "f"); break;
    case Wire::kUuid:
      scratch_.clear();
      values::append_uuid({in.number<std::uint64_t>(), in.number<std::uint64_t>()}, scratch_);
      rows.add(scratch_);
      break;
    case Wire::kInteger: add_integer(field, read_signed(bytes), rows); break;
    case Wire::kFloat: add_float(bytes, rows); break;
    case Wire::kNumeric: add_numeric(field, bytes, rows); break;
    case Wire::kDate: add_date(static_cast<std::int32_t>(in.number<std::uint32_t>()), rows); break;
    case Wire::kTime: rows.add_number(read_signed(bytes)); break;
    case Wire::kTimestamp:
      add_timestamp(read_signed(bytes), field.column.type.kind == Kind::kTimestampTz, rows);
      break;
  }
}

void BinaryRowReader::add_integer(const Field& field, std::int64_t value, RowBatch& rows) {
  if (field.column.as_numbers) {
    rows.add_number(value);
    return;
  }
  scratch_.clear();
  values::append_number(field.column.type, value, scratch_);
  rows.add(scratch_);
}

void BinaryRowReader::add_numeric(const Field& field, std::string_view bytes, RowBatch& rows) {
  const Numeric numeric(bytes);
  if (const auto scaled =
          field.column.as_numbers ? numeric.scaled(field.column.type.scale) : std::nullopt) {
    rows.add_number(*scaled);
    return;
  }
  scratch_.clear();
  numeric.append_text(scratch_);
  rows.add(scratch_);
}

}  // namespace walferry::postgres
