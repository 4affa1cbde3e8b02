#include "bigquery/encoding/types.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <utility>

#include "base/error.h"

namespace walferry::bigquery {
namespace {

// A type's first name is the one that is written.
constexpr std::array<std::pair<std::string_view, Scalar>, 15> kTypeNames{{
    {"INT64", Scalar::kInt64},
    {"NUMERIC", Scalar::kNumeric},
    {"BIGNUMERIC", Scalar::kBigNumeric},
    {"STRING", Scalar::kString},
    {"BOOL", Scalar::kBool},
    {"FLOAT64", Scalar::kFloat64},
    {"BYTES", Scalar::kBytes},
    {"DATE", Scalar::kDate},
    {"TIME", Scalar::kTime},
    {"DATETIME", Scalar::kDateTime},
    {"TIMESTAMP", Scalar::kTimestamp},
    {"JSON", Scalar::kJson},
    {"INTEGER", Scalar::kInt64},
    {"FLOAT", Scalar::kFloat64},
    {"BOOLEAN", Scalar::kBool},
}};

Scalar decimal_for(const Type& type) {
  if (type.precision == 0) return Scalar::kString;
  const int whole_digits = type.precision - type.scale;
  if (whole_digits <= 29 && type.scale <= 9) return Scalar::kNumeric;
  return whole_digits <= 38 && type.scale <= 38 ? Scalar::kBigNumeric : Scalar::kString;
}

// TIME cannot hold 24:00:00 and JSON rounds numbers, so both are text unless asked for.
Scalar default_scalar(const Type& type) {
  switch (type.kind) {
    case Kind::kBool: return Scalar::kBool;
    case Kind::kInt16:
    case Kind::kInt32:
    case Kind::kInt64:
    case Kind::kUInt32: return Scalar::kInt64;
    case Kind::kUInt64:
    case Kind::kMoney: return Scalar::kNumeric;
    case Kind::kFloat32:
    case Kind::kFloat64: return Scalar::kFloat64;
    case Kind::kNumeric: return decimal_for(type);
    case Kind::kBytes: return Scalar::kBytes;
    case Kind::kDate: return Scalar::kDate;
    case Kind::kTimestamp: return Scalar::kDateTime;
    case Kind::kTimestampTz: return Scalar::kTimestamp;
    default: return Scalar::kString;
  }
}

bool can_hold(Scalar scalar, const Type& type) {
  switch (scalar) {
    case Scalar::kString:
    case Scalar::kBytes: return true;
    case Scalar::kInt64:
    case Scalar::kNumeric:
    case Scalar::kBigNumeric: return is_exact_number(type.kind);
    case Scalar::kFloat64:
      return default_scalar(type) == scalar ||
             (is_exact_number(type.kind) && type.kind != Kind::kMoney);
    case Scalar::kTime: return type.kind == Kind::kTime;
    case Scalar::kDateTime:
    case Scalar::kTimestamp:
      return type.kind == Kind::kTimestamp || type.kind == Kind::kTimestampTz;
    case Scalar::kJson: return type.kind == Kind::kJson;
    default: return default_scalar(type) == scalar;
  }
}

std::string_view fault_of_override(std::optional<FieldType> type, const Type& source, bool key) {
  if (!type) return "is not a type that walferry writes to BigQuery";
  const bool as_text = *type == FieldType{Scalar::kString} || *type == FieldType{Scalar::kBytes};
  if (!as_text && (type->repeated != source.array || !can_hold(type->scalar, source))) {
    return "cannot hold its values";
  }
  return key && !is_key_type(*type) ? "cannot be part of a BigQuery primary key" : "";
}

}  // namespace

std::string type_name(FieldType type) {
  const auto* found = std::ranges::find_if(
      kTypeNames, [&](const auto& entry) { return entry.second == type.scalar; });
  return type.repeated ? fmt::format("ARRAY<{}>", found->first) : std::string(found->first);
}

std::optional<FieldType> parse_type(std::string_view name) {
  std::string upper;
  for (const unsigned char character : name) upper += static_cast<char>(std::toupper(character));
  for (const auto& [known, scalar] : kTypeNames) {
    if (upper == known) return FieldType{scalar, false};
    if (upper == fmt::format("ARRAY<{}>", known)) return FieldType{scalar, true};
  }
  return std::nullopt;
}

bool is_key_type(FieldType type) {
  return !type.repeated && type.scalar != Scalar::kFloat64 && type.scalar != Scalar::kBytes &&
         type.scalar != Scalar::kTime && type.scalar != Scalar::kJson;
}

bool is_exact_number(Kind kind) {
  return kind == Kind::kInt16 || kind == Kind::kInt32 || kind == Kind::kInt64 ||
         kind == Kind::kUInt32 || kind == Kind::kUInt64 || kind == Kind::kNumeric ||
         kind == Kind::kMoney;
}

bool is_key(const TableSpec& spec, std::size_t position) {
  return std::ranges::find(spec.key, position) != spec.key.end();
}

FieldType field_type(const TableSpec& spec, std::size_t position) {
  const Column& column = spec.columns[position];
  const bool key = is_key(spec, position);
  if (column.type_override.empty()) {
    const FieldType type{default_scalar(column.type), column.type.array};
    const bool as_text = (type.repeated && !spec.native_arrays) || (key && !is_key_type(type));
    return as_text ? FieldType{Scalar::kString} : type;
  }
  const std::optional<FieldType> type = parse_type(column.type_override);
  if (const std::string_view fault = fault_of_override(type, column.type, key); !fault.empty()) {
    fail(Fault::kConfig,
         "{}: column \"{}\" is {}, and \"{}\" {}; change or remove it in column_types (STRING "
         "holds everything)",
         spec.name.text(), column.name, column.type.name, column.type_override, fault);
  }
  return *type;
}

}  // namespace walferry::bigquery
