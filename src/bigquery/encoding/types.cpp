#include "bigquery/encoding/types.h"

#include <absl/strings/ascii.h>

#include <algorithm>
#include <array>
#include <utility>

#include "base/error.h"
#include "model/typing.h"

namespace walferry::bigquery {
namespace {

// A type's first name is the one that is written.
constexpr std::array<std::pair<std::string_view, Scalar>, 17> kTypeNames{{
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
    {"INTERVAL", Scalar::kInterval},
    {"GEOGRAPHY", Scalar::kGeography},
    {"INTEGER", Scalar::kInt64},
    {"FLOAT", Scalar::kFloat64},
    {"BOOLEAN", Scalar::kBool},
}};

constexpr FieldType kVectorType{Scalar::kFloat64, true};

// STRING if no decimal type holds all its finite values.
Scalar decimal_for(const Type& type) {
  if (type.precision == 0) return Scalar::kString;
  const int whole_digits = type.precision - type.scale;
  if (whole_digits <= 29 && type.scale <= 9) return Scalar::kNumeric;
  return whole_digits <= 38 && type.scale <= 38 ? Scalar::kBigNumeric : Scalar::kString;
}

// In a `text_typed` table.
Scalar first_scalar(const Type& type) {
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

Scalar native_scalar(const Type& type) {
  if (const Scalar first = first_scalar(type); first != Scalar::kString) return first;
  if (type.kind == Kind::kNumeric) return Scalar::kBigNumeric;
  if (type.kind == Kind::kTime) return Scalar::kTime;
  if (type.kind == Kind::kJson || type.form == Form::kHstore) return Scalar::kJson;
  return type.form == Form::kInterval ? Scalar::kInterval : Scalar::kString;
}

bool is_single_vector(const Type& type) {
  return type.form == Form::kVector && !type.array;
}

// A column that allows any SRID is expected to have longitudes and latitudes.
Mapping shape_mapping(const Type& type) {
  if (type.array || (type.form != Form::kGeometry && type.form != Form::kGeography)) return {};
  return {type.form, type.modifier == 0 ? kWgs84 : type.modifier};
}

bool can_hold(Scalar scalar, const Type& type) {
  switch (scalar) {
    case Scalar::kString:
    case Scalar::kBytes: return true;
    case Scalar::kInt64:
    case Scalar::kNumeric:
    case Scalar::kBigNumeric: return is_exact_number(type.kind);
    case Scalar::kFloat64:
      return native_scalar(type) == scalar ||
             (is_exact_number(type.kind) && type.kind != Kind::kMoney);
    case Scalar::kDateTime:
    case Scalar::kTimestamp:
      return type.kind == Kind::kTimestamp || type.kind == Kind::kTimestampTz;
    case Scalar::kGeography: return shape_mapping(type).is_geography();
    default: return native_scalar(type) == scalar;
  }
}

bool takes_any_text(Scalar scalar) {
  return scalar == Scalar::kString || scalar == Scalar::kBytes;
}

std::string_view fault_of_override(std::optional<FieldType> type, const Type& source, bool key) {
  if (!type) return "is not a type that walferry writes to BigQuery";
  const bool holds = (takes_any_text(type->scalar) && !type->repeated) ||
                     (type->repeated == source.array && can_hold(type->scalar, source)) ||
                     (*type == kVectorType && is_single_vector(source));
  if (!holds) return "cannot hold its values";
  return key && !is_key_type(*type) ? "cannot be part of a BigQuery primary key" : "";
}

Storage chosen_storage(const TableSpec& spec, const Column& column, bool key) {
  const std::optional<FieldType> type = parse_type(column.type_override);
  if (const std::string_view fault = fault_of_override(type, column.type, key); !fault.empty()) {
    const bool formless = !spec.native_types && column.type.kind == Kind::kOther;
    fail(Fault::kConfig,
         "{}: column \"{}\" is {}, and \"{}\" {}; change or remove it in column_types or [types] "
         "(STRING holds everything){}",
         spec.name.text(), column.name, column.type.name, column.type_override, fault,
         formless ? ", or first give the table newer types with `walferry resync --retype`" : "");
  }
  if (type->scalar == Scalar::kGeography) return {{Scalar::kString}, shape_mapping(column.type)};
  return {*type, {takes_any_text(type->scalar) ? Form::kPlain : column.type.form}};
}

Storage default_storage(const TableSpec& spec, const Type& source, bool key) {
  const Scalar first = first_scalar(source);
  if (source.array && (key || !has_native_arrays(spec))) return {};
  Storage storage{{spec.native_types ? native_scalar(source) : first, source.array}};
  const Mapping shape = shape_mapping(source);
  if (is_single_vector(source)) storage.type = kVectorType;
  const bool bytes_key = key && first == Scalar::kBytes;
  if (key && (!is_key_type(storage.type) || shape.srid != 0)) return {};
  if (bytes_key && !spec.native_types) return {};

  const bool converted = storage.type.scalar != Scalar::kString || source.form == Form::kPadded;
  storage.mapping = converted ? Mapping{source.form} : shape;
  const bool plain_string = storage.type == FieldType{} && shape.srid == 0;
  storage.mapping.was_text =
      spec.native_types && !plain_string && (first == Scalar::kString || source.array || bytes_key);
  return storage;
}

bool some_do_not_fit(const Storage& storage, const Type& source, bool key) {
  if (storage.type.repeated) return true;
  switch (storage.type.scalar) {
    case Scalar::kBool:
    case Scalar::kBytes: return false;
    case Scalar::kInt64:
      return is_exact_number(source.kind) && first_scalar(source) != Scalar::kInt64;
    case Scalar::kNumeric:
    case Scalar::kBigNumeric: return source.kind == Kind::kNumeric;
    case Scalar::kFloat64: return is_exact_number(source.kind);
    case Scalar::kString:
      // Without a length, nothing says how many spaces there were. They never tell keys apart.
      return storage.mapping.srid != 0 ||
             (storage.mapping.form == Form::kPadded && source.modifier == 0 && !key);
    default: return true;
  }
}

}  // namespace

std::string type_name(FieldType type) {
  const auto* found = std::ranges::find_if(
      kTypeNames, [&](const auto& entry) { return entry.second == type.scalar; });
  return type.repeated ? fmt::format("ARRAY<{}>", found->first) : std::string(found->first);
}

std::optional<FieldType> parse_type(std::string_view name) {
  const std::string upper = absl::AsciiStrToUpper(std::string(name));
  for (const auto& [known, scalar] : kTypeNames) {
    if (upper == known) return FieldType{scalar, false};
    if (upper == fmt::format("ARRAY<{}>", known)) return FieldType{scalar, true};
  }
  return std::nullopt;
}

bool is_key_type(FieldType type) {
  constexpr std::array kOthers{Scalar::kFloat64, Scalar::kTime, Scalar::kJson, Scalar::kInterval,
                               Scalar::kGeography};
  return !type.repeated && std::ranges::count(kOthers, type.scalar) == 0;
}

// GEOGRAPHY would do too, but no table has it.
bool is_clustering_type(FieldType type) {
  return is_key_type(type) && type.scalar != Scalar::kBytes;
}

bool is_exact_number(Kind kind) {
  return kind == Kind::kInt16 || kind == Kind::kInt32 || kind == Kind::kInt64 ||
         kind == Kind::kUInt32 || kind == Kind::kUInt64 || kind == Kind::kNumeric ||
         kind == Kind::kMoney;
}

bool is_key(const TableSpec& spec, std::size_t position) {
  return std::ranges::find(spec.key, position) != spec.key.end();
}

Storage storage_of(const TableSpec& spec, std::size_t position) {
  const Column& column = spec.columns[position];
  const bool key = is_key(spec, position);
  const bool chosen = !column.type_override.empty();
  Storage storage =
      chosen ? chosen_storage(spec, column, key) : default_storage(spec, column.type, key);
  const bool can_lose = column.foreign_values || some_do_not_fit(storage, column.type, key);
  if (!spec.native_types || !can_lose) return storage;
  // A key that has no room for kExactKeyField is exact only as text.
  if (key && spec.key.size() + (spec.record_source ? 1 : 0) >= kKeyLimit) {
    return chosen ? storage : Storage{};
  }
  storage.mapping.exact = true;
  return storage;
}

Type source_type(const Column& column, const Storage& storage) {
  if (column.type.array && !storage.type.repeated) return {};
  const Mapping& mapping = storage.mapping;
  Type type{column.type.kind, false, column.type.precision, column.type.scale};
  type.form = mapping.form;
  // It tells json from jsonb, which matters only where the spelling can be kept.
  if (mapping.exact) type.name = column.type.name;
  // Where its text is not kept, padding is no part of a value, as if the type had a length.
  const int length = mapping.exact ? column.type.modifier : 1;
  type.modifier = mapping.form == Form::kPadded ? length : mapping.srid;
  return type;
}

}  // namespace walferry::bigquery
