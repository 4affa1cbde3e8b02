#include "clickhouse/encoding/types.h"

#include <algorithm>
#include <array>

#include "base/error.h"
#include "model/forms.h"
#include "model/typing.h"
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
    PlainType{"Date32", Family::kDate32, 32}, PlainType{"JSON", Family::kJson, 0},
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
  if (unwrap(text, "Enum16")) {
    const auto labels = parse_labels(text);
    if (!labels) return std::nullopt;
    return StoredType{.family = Family::kEnum, .bits = 16, .labels = *labels};
  }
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

// With more decimals, the product of three values would overflow, and the server does not say so.
constexpr int kUnboundedScale = 20;

StoredType native_scalar(const Type& type, const Features& features) {
  StoredType plain = default_scalar(type, features);
  if (type.form == Form::kInterval) return decimal(values::kIntervalPrecision - 6, 6);
  if (type.kind == Kind::kNumeric && plain.family == Family::kString) {
    const int scale =
        type.precision == 0 ? kUnboundedScale : std::clamp(type.scale, 0, kUnboundedScale);
    return decimal(values::kMaxPrecision - scale, scale);
  }
  // Date32 stores far dates, but clamps the literals that they are compared with.
  if (type.kind == Kind::kDate && features.wide_dates) {
    return {.family = Family::kDateTime64, .bits = 64, .zone = "UTC"};
  }
  Labels labels = number_labels(type.labels);
  if (labels.empty()) return plain;
  return {.family = Family::kEnum, .bits = 16, .labels = std::move(labels)};
}

bool in_key(const TableSpec& spec, std::size_t position) {
  return std::ranges::count(spec.key, position) != 0;
}

StoredType default_type(const TableSpec& spec, std::size_t position, const Features& features) {
  const Column& column = spec.columns[position];
  const Type& source = column.type;
  StoredType type =
      spec.native_types ? native_scalar(source, features) : default_scalar(source, features);
  if (spec.pipe_types && source.kind == Kind::kNumeric && type.family == Family::kString) {
    type = decimal(values::kMaxPrecision / 2, values::kMaxPrecision / 2);
  }
  if (spec.pipe_types ? !source.array : !is_collection(source)) return type;
  // The server takes arrays whose names start alike, up to a dot, for one Nested column.
  const bool suits = !column.locates && column.name.find('.') == std::string::npos;
  if (source.array) {
    if (spec.native_arrays ? in_key(spec, position) : !has_native_arrays(spec) || !suits) return {};
    type.array = true;
    type.nullable = true;
    return type;
  }
  if (source.form == Form::kHstore && !column.locates) {
    return {.nullable = true, .array = true, .map = true};
  }
  return suits ? StoredType{.family = Family::kFloat, .bits = 32, .array = true} : StoredType{};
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

// Whether `wide` is of another family, and yet holds what `narrow` does. LowCardinality(String) is
// an enum without native types, which is to be replaced and not shared.
bool takes_in(const StoredType& wide, const StoredType& narrow) {
  if (narrow.family == Family::kDate32) {
    return wide.family == Family::kDateTime64 && wide.scale == 0;
  }
  return narrow.family == Family::kEnum && wide.family == Family::kString && !wide.low_cardinality;
}

std::optional<StoredType> widen_scalar(const StoredType& a, const StoredType& b) {
  if (takes_in(a, b)) return a;
  if (takes_in(b, a)) return b;
  if (a.family == Family::kEnum && b.family == Family::kEnum) {
    const auto labels = merge_labels(a.labels, b.labels);
    if (!labels) return std::nullopt;
    return StoredType{.family = Family::kEnum, .bits = 16, .labels = *labels};
  }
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
  if (stored.array && !source.array) return true;
  if (stored.family == Family::kString) return false;
  return source.kind == Kind::kText || stored.family == Family::kJson ||
         (stored.family == Family::kFloat && source.kind != Kind::kFloat32 &&
          (source.kind != Kind::kFloat64 || stored.bits != 64));
}

StoredType parse_override(const TableSpec& spec, std::size_t position, const Features& features) {
  const Column& column = spec.columns[position];
  const auto refuse = [&](std::string_view why) {
    return Error(
        Fault::kConfig,
        fmt::format("{}: column_types or [types] gives column \"{}\" ({}) the type \"{}\", {}",
                    spec.name.text(), column.name, column.type.name, column.type_override, why));
  };
  const auto stored = parse_type(column.type_override);
  if (!stored || stored->family == Family::kEnum) {
    throw refuse(
        "which walferry does not write; use String, LowCardinality(String), Bool, Int8 to UInt64, "
        "Float32, Float64, Decimal(P, S), UUID, Date, Date32, DateTime64(P), Time64(6), an "
        "Array or a Map(String, ...) of one of them, or JSON");
  }
  if (stored->family == Family::kJson && !features.json_type) {
    throw refuse("which ClickHouse has from 25.3; upgrade it, or remove the override");
  }
  if (!convertible(column.type, *stored)) {
    throw refuse(spec.native_types
                     ? "which cannot hold its values; remove the override, or use String"
                     : "which cannot hold its values, or not before `walferry resync --retype`; "
                       "remove the override, or use String");
  }
  if (in_key(spec, position) && can_merge_keys(column.type, *stored)) {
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
  if (family == Family::kEnum) out = "Enum16(" + format_labels(labels) + ")";
  for (const PlainType& type : kPlainTypes) {
    if (type.family == family && type.bits == bits) out = type.name;
  }
  if (nullable) out = "Nullable(" + out + ")";
  if (low_cardinality) out = "LowCardinality(" + out + ")";
  if (map) return "Map(String, " + out + ")";
  return array ? "Array(" + out + ")" : out;
}

StoredType StoredType::plain() const {
  StoredType type = *this;
  type.low_cardinality = false;
  return type;
}

std::optional<StoredType> parse_type(std::string_view text) {
  std::string packed(text);
  // Only in an enum's labels do spaces count.
  const auto labels = packed.begin() + std::ssize(text.substr(0, text.find("Enum16(")));
  packed.erase(std::remove(packed.begin(), labels, ' '), labels);
  text = packed;
  constexpr std::string_view kMapKey = "String,";
  const bool map = unwrap(text, "Map");
  if (map && !text.starts_with(kMapKey)) return std::nullopt;
  if (map) text.remove_prefix(kMapKey.size());
  const bool array = map || unwrap(text, "Array");
  const bool low_cardinality = unwrap(text, "LowCardinality");
  const bool nullable = unwrap(text, "Nullable");
  auto type = parse_scalar(text);
  if (!type || (low_cardinality && type->family != Family::kString)) return std::nullopt;
  if (array && type->family == Family::kJson) return std::nullopt;
  type->array = array;
  type->map = map;
  type->low_cardinality = low_cardinality;
  type->nullable = nullable;
  return type;
}

StoredType choose_type(const TableSpec& spec, std::size_t position, const Features& features) {
  const Column& column = spec.columns[position];
  StoredType type = column.type_override.empty() ? default_type(spec, position, features)
                                                 : parse_override(spec, position, features);
  if (!type.array && column.nullable) type.nullable = true;
  return type;
}

bool convertible(const Type& source, const StoredType& stored) {
  if (stored.family == Family::kString && !stored.array) return true;
  if (stored.map)
    return !source.array && (source.form == Form::kHstore || source.kind == Kind::kJson);
  if (source.form == Form::kVector && !source.array) {
    return stored.array && stored.family == Family::kFloat;
  }
  if (stored.array != source.array) return false;
  const Kind kind = source.form == Form::kInterval ? Kind::kNumeric : source.kind;
  if (stored.family == Family::kEnum) return kind == Kind::kEnum;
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
    case Family::kJson: return kind == Kind::kJson;
    case Family::kTime64: return kind == Kind::kTime;
    case Family::kDateTime64:
      return kind == Kind::kDate || kind == Kind::kTimestamp || kind == Kind::kTimestampTz;
    default: return kind == Kind::kDate;
  }
}

std::optional<StoredType> widen(const StoredType& base, const StoredType& other) {
  const bool alike = base.array == other.array && base.map == other.map;
  auto both = alike ? widen_scalar(base, other) : std::nullopt;
  if (both) {
    both->array = base.array;
    both->map = base.map;
    both->low_cardinality = base.low_cardinality;
    both->nullable = base.nullable || other.nullable;
  }
  return both;
}

bool can_lose(const TableSpec& spec, std::size_t position) {
  const Column& column = spec.columns[position];
  const Type& source = column.type;
  const StoredType type = choose_type(spec, position, {});
  if (type.array) return true;
  if (type.family == Family::kString) {
    const Form form = stored_form(spec, position);
    return form == Form::kGeometry || form == Form::kGeography ||
           (form == Form::kPadded && source.modifier == 0);
  }
  constexpr std::array kUnbounded = {Kind::kNumeric, Kind::kDate, Kind::kTimestamp,
                                     Kind::kTimestampTz, Kind::kOther};
  if (column.foreign_values || std::ranges::count(kUnbounded, source.kind) != 0) return true;
  if (column.type_override.empty()) return false;
  return widen(type, default_scalar(source, {})) != type;
}

bool keeps_exact(const TableSpec& spec, std::size_t position) {
  // What the server makes of a JSON value is its own affair, so only the text can be compared.
  return (spec.native_types || choose_type(spec, position, {}).family == Family::kJson) &&
         can_lose(spec, position);
}

Form stored_form(const TableSpec& spec, std::size_t position) {
  const Column& column = spec.columns[position];
  const Form form = column.type.form;
  if (form != Form::kPadded && form != Form::kGeometry && form != Form::kGeography) return form;
  const bool as_text = !column.type_override.empty() ||
                       (column.type.array && !choose_type(spec, position, {}).array) ||
                       (form != Form::kPadded && in_key(spec, position));
  return as_text ? Form::kPlain : form;
}

}  // namespace walferry::clickhouse
