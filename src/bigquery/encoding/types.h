#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "model/schema.h"

namespace walferry::bigquery {

// Of kInt64, kNumeric, kBigNumeric and kString, each holds every number of those before it.
enum class Scalar : std::uint8_t {
  kInt64,
  kNumeric,
  kBigNumeric,
  kString,
  kBool,
  kFloat64,
  kBytes,
  kDate,
  kTime,
  kDateTime,
  kTimestamp,
  kJson,
};

struct FieldType {
  Scalar scalar = Scalar::kString;
  bool repeated = false;

  bool operator==(const FieldType&) const = default;
};

// A column of a BigQuery table.
struct Field {
  std::string name;
  FieldType type;

  bool operator==(const Field&) const = default;
};

// As GoogleSQL spells it: INT64, ARRAY<STRING>.
[[nodiscard]] std::string type_name(FieldType type);
// Takes any case, and the older names that REST replies use.
[[nodiscard]] std::optional<FieldType> parse_type(std::string_view name);

// Whether a primary key or a clustering can use it.
[[nodiscard]] bool is_key_type(FieldType type);
// An integer, a numeric or money.
[[nodiscard]] bool is_exact_number(Kind kind);
[[nodiscard]] bool is_key(const TableSpec& spec, std::size_t position);

// The type that stores the spec's column at `position`. Throws kConfig for an unusable override.
[[nodiscard]] FieldType field_type(const TableSpec& spec, std::size_t position);

}  // namespace walferry::bigquery
