#include "clickhouse/encoding/types.h"

#include <algorithm>
#include <array>

#include "base/error.h"
#include "model/values.h"

namespace walferry::clickhouse {
namespace {

struct PlainType {
  std::string_view name;
  Family family;
  int bits;
};

constexpr std::array kPlainTypes = {
    PlainType{"String", Family::kString, 0},  PlainType{"Bool", Family::kBool, 8},
    PlainType{"Int8", Family::kInt, 8},       PlainType{"Int16", Family::kInt, 16},
    PlainType{"Int32", Family::kInt, 32},     PlainType{"Int64", Family::kInt, 64},
    PlainType{"UInt8", Family::kUInt, 8},     PlainType{"UInt16", Family::kUInt, 16},
    PlainType{"UInt32", Family::kUInt, 32},   PlainType{"UInt64", Family::kUInt, 64},
    PlainType{"Float32", Family::kFloat, 32}, PlainType{"Float64", Family::kFloat, 64},
    PlainType{"UUID", Family::kUuid, 128},    PlainType{"Date", Family::kDate, 16},
    PlainType{"Date32", Family::kDate32, 32},
};

// Turns "Wrapper(inner)" into "inner".
bool unwrap(std::string_view& text, std::string_view wrapper) {
  if (!text.starts_with(wrapper) || !text.substr(wrapper.size()).starts_with('(') ||
      !text.ends_with(')')) {
    return false;
  }
  text = text.substr(wrapper.size() + 1, text.size() - wrapper.size() - 2);
  return true;
}

// Takes a number and the comma after it; -1 if there is none.
int take_argument(std::string_view& arguments) {
  const std::string_view first = arguments.substr(0, arguments.find(','));
  arguments.remove_prefix(std::min(first.size() + 1, arguments.size()));
  return values::parse_number<int>(first).value_or(-1);
}

bool is_quoted_zone(std::string_view text) {
  const auto legal = [](unsigned char c) {
    return std::isalnum(c) != 0 || c == '/' || c == '_' || c == '+' || c == '-';
  };
  return text.size() > 2 && text.starts_with('\'') && text.ends_with('\'') &&
         std::ranges::all_of(text.substr(1, text.size() - 2), legal);
}

std::optional<StoredType> parse_scalar(std::string_view text) {
  const auto* plain = std::ranges::find(kPlainTypes, text, &PlainType::name);
  if (plain != kPlainTypes.end()) return StoredType{.family = plain->family, .bits = plain->bits};
  if (unwrap(text, "Decimal")) {
    const int precision = take_argument(text);
    const int scale = take_argument(text);
    if (precision < 1 || precision > values::kMaxPrecision || scale < 0 || scale > precision ||
        !text.empty()) {
      return std::nullopt;
    }
    return StoredType{.family = Family::kDecimal, .precision = precision, .scale = scale};
  }
  if (text == "Time64(6)") return StoredType{.family = Family::kTime64, .bits = 64, .scale = 6};
  if (!unwrap(text, "DateTime64")) return std::nullopt;
  const int scale = take_argument(text);
  if (scale < 0 || scale > 9 || (!text.empty() && !is_quoted_zone(text))) return std::nullopt;
  // Without a zone, what readers see would depend on the server's.
  const std::string zone(text.empty() ? "UTC" : text.substr(1, text.size() - 2));
  return StoredType{.family = Family::kDateTime64, .bits = 64, .scale = scale, .zone = zone};
}

StoredType decimal(int whole_digits, int scale) {
  return {.family = Family::kDecimal, .precision = whole_digits + scale, .scale = scale};
}

StoredType default_numeric(const Type& type) {
  const StoredType stored =
      decimal(std::max(type.precision - type.scale, 0), std::max(type.scale, 0));
  return type.precision == 0 || stored.precision > values::kMaxPrecision ? StoredType{} : stored;
}

StoredType default_scalar(const Type& type, const Features& features) {
  switch (type.kind) {
    case Kind::kBool: return {.family = Family::kBool, .bits = 8};
    case Kind::kInt16: return {.family = Family::kInt, .bits = 16};
    case Kind::kInt32: return {.family = Family::kInt, .bits = 32};
    case Kind::kInt64: return {.family = Family::kInt, .bits = 64};
    case Kind::kUInt32: return {.family = Family::kUInt, .bits = 32};
    case Kind::kUInt64: return {.family = Family::kUInt, .bits = 64};
    case Kind::kFloat32: return {.family = Family::kFloat, .bits = 32};
    case Kind::kFloat64: return {.family = Family::kFloat, .bits = 64};
    case Kind::kNumeric: return default_numeric(type);
    case Kind::kMoney:
      return decimal(values::kMoneyPrecision - values::money_scale(type),
                     values::money_scale(type));
    case Kind::kUuid: return {.family = Family::kUuid, .bits = 128};
    case Kind::kDate: return {.family = Family::kDate32, .bits = 32};
    case Kind::kTime:
      if (!features.time_type) return {};
      return {.family = Family::kTime64, .bits = 64, .scale = 6};
    case Kind::kTimestamp:
    case Kind::kTimestampTz:
      return {.family = Family::kDateTime64, .bits = 64, .scale = 6, .zone = "UTC"};
    case Kind::kEnum: return {.low_cardinality = true};
    default: return {};
  }
}

bool is_integer(const StoredType& type) {
  return type.family == Family::kInt || type.family == Family::kUInt;
}

bool is_exact_number(const StoredType& type) {
  return is_integer(type) || type.family == Family::kDecimal;
}

// Digits before the point.
int whole_digits(const StoredType& type) {
  if (type.family == Family::kDecimal) return type.precision - type.scale;
  const int magnitude_bits = type.family == Family::kInt ? type.bits - 1 : type.bits;
  return (magnitude_bits * 30'103 / 100'000) + 1;
}

std::optional<StoredType> widen_scalar(const StoredType& a, const StoredType& b) {
  if (a.family == b.family && a.family != Family::kDecimal) {
    if (a.scale != b.scale) return std::nullopt;
    return a.bits >= b.bits ? a : b;
  }
  if (!is_exact_number(a) || !is_exact_number(b)) return std::nullopt;
  if (is_integer(a) && is_integer(b)) {
    const auto signed_bits = [](const StoredType& type) {
      return type.family == Family::kInt ? type.bits : type.bits * 2;
    };
    const int bits = std::max(signed_bits(a), signed_bits(b));
    if (bits <= 64) return StoredType{.family = Family::kInt, .bits = bits};
  }
  const StoredType both =
      decimal(std::max(whole_digits(a), whole_digits(b)), std::max(a.scale, b.scale));
  return both.precision <= values::kMaxPrecision ? std::optional(both) : std::nullopt;
}

// Whether different values of the source could be stored alike with nothing to report.
bool can_merge_keys(const Type& source, const StoredType& stored) {
  if (stored.family == Family::kString) return false;
  return source.kind == Kind::kText ||
         (stored.family == Family::kFloat && source.kind != Kind::kFloat32 &&
          (source.kind != Kind::kFloat64 || stored.bits != 64));
}

StoredType parse_override(const TableSpec& spec, std::size_t position) {
  const Column& column = spec.columns[position];
  const auto refuse = [&](std::string_view why) {
    return Error(
        Fault::kConfig,
        fmt::format("{}: column_types gives column \"{}\" ({}) the type \"{}\", {}",
                    spec.name.text(), column.name, column.type.name, column.type_override, why));
  };
  const auto stored = parse_type(column.type_override);
  if (!stored) {
    throw refuse(
        "which walferry does not write; use String, LowCardinality(String), Bool, Int8 to UInt64, "
        "Float32, Float64, Decimal(P, S), UUID, Date, Date32, DateTime64(P), Time64(6), or an "
        "Array of one of them");
  }
  if (!convertible(column.type, *stored)) {
    throw refuse("which cannot hold its values; remove the override, or use String");
  }
  if (std::ranges::count(spec.key, position) != 0 && can_merge_keys(column.type, *stored)) {
    throw refuse("in which two keys could become one; remove the override, or use String");
  }
  return *stored;
}

}  // namespace

std::size_t StoredType::width() const {
  if (family != Family::kDecimal) return static_cast<std::size_t>(bits / 8);
  if (precision <= 9) return 4;
  if (precision <= 18) return 8;
  return precision <= 38 ? 16 : 32;
}

std::string StoredType::text() const {
  std::string out;
  if (family == Family::kDecimal) out = fmt::format("Decimal({}, {})", precision, scale);
  if (family == Family::kDateTime64) out = fmt::format("DateTime64({}, '{}')", scale, zone);
  if (family == Family::kTime64) out = fmt::format("Time64({})", scale);
  for (const PlainType& type : kPlainTypes) {
    if (type.family == family && type.bits == bits) out = type.name;
  }
  if (nullable) out = "Nullable(" + out + ")";
  if (low_cardinality) out = "LowCardinality(" + out + ")";
  return array ? "Array(" + out + ")" : out;
}

StoredType StoredType::plain() const {
  StoredType type = *this;
  type.low_cardinality = false;
  return type;
}

std::optional<StoredType> parse_type(std::string_view text) {
  std::string packed(text);
  std::erase(packed, ' ');
  text = packed;
  const bool array = unwrap(text, "Array");
  const bool low_cardinality = unwrap(text, "LowCardinality");
  const bool nullable = unwrap(text, "Nullable");
  auto type = parse_scalar(text);
  if (!type || (low_cardinality && type->family != Family::kString)) return std::nullopt;
  type->array = array;
  type->low_cardinality = low_cardinality;
  type->nullable = nullable;
  return type;
}

StoredType choose_type(const TableSpec& spec, std::size_t position, const Features& features) {
  const Column& column = spec.columns[position];
  const bool in_key = std::ranges::count(spec.key, position) != 0;
  StoredType type;
  if (!column.type_override.empty()) {
    type = parse_override(spec, position);
  } else if (!column.type.array) {
    type = default_scalar(column.type, features);
  } else if (spec.native_arrays && !in_key) {
    type = default_scalar(column.type, features);
    type.array = true;
    type.nullable = true;
  }
  if (!type.array && column.nullable) type.nullable = true;
  return type;
}

bool convertible(const Type& source, const StoredType& stored) {
  if (stored.family == Family::kString && !stored.array) return true;
  if (stored.array != source.array) return false;
  const Kind kind = source.kind;
  if (stored.family == Family::kString || kind == Kind::kText) return true;
  const bool is_float = kind == Kind::kFloat32 || kind == Kind::kFloat64;
  const bool is_number = kind >= Kind::kInt16 && kind <= Kind::kNumeric;
  switch (stored.family) {
    case Family::kBool: return kind == Kind::kBool;
    case Family::kInt:
    case Family::kUInt: return kind == Kind::kBool || (is_number && !is_float);
    case Family::kDecimal: return kind == Kind::kMoney || (is_number && !is_float);
    case Family::kFloat: return is_number;
    case Family::kUuid: return kind == Kind::kUuid;
    case Family::kTime64: return kind == Kind::kTime;
    case Family::kDateTime64:
      return kind == Kind::kDate || kind == Kind::kTimestamp || kind == Kind::kTimestampTz;
    default: return kind == Kind::kDate;
  }
}

std::optional<StoredType> widen(const StoredType& base, const StoredType& other) {
  auto both = base.array == other.array ? widen_scalar(base, other) : std::nullopt;
  if (both) {
    both->array = base.array;
    both->low_cardinality = base.low_cardinality;
    both->nullable = base.nullable || other.nullable;
  }
  return both;
}

std::string describe_risk(const Type& source, const StoredType& stored, const Features& features) {
  if (stored.array) return "a NULL array becomes empty, and one of several dimensions is flattened";
  if (stored.family == Family::kString) return {};
  const auto exact = widen_scalar(stored, default_scalar(source, features));
  if (source.kind != Kind::kBool && source.kind != Kind::kDate &&
      (!exact || exact->family != stored.family || exact->bits != stored.bits ||
       exact->precision != stored.precision)) {
    return "values that do not fit are rounded, clamped or stored as NULL";
  }
  if (stored.family == Family::kDate) return "dates outside 1970 to 2149 are clamped";
  if (stored.family == Family::kDate32) return "dates outside 1900 to 2299 are clamped";
  if (stored.family == Family::kDateTime64) {
    return fmt::format("infinities and years outside {} are clamped",
                       features.wide_timestamps ? "1 to 9999" : "1900 to 2299");
  }
  if (source.kind != Kind::kNumeric) return {};
  return stored.nullable ? "NaN is stored as NULL" : "NaN is stored as zero";
}

}  // namespace walferry::clickhouse
