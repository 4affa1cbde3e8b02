#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "model/schema.h"

// BigQuery's types, and which of them stores a column.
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
  kInterval,
  // Only in views, which make it from a STRING of WKT. BigQuery alters a shape as it stores it, and
  // refuses a whole request for one that is invalid by rules that a client cannot repeat.
  kGeography,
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

// Whether a primary key can use it; and whether a clustering can.
[[nodiscard]] bool is_key_type(FieldType type);
[[nodiscard]] bool is_clustering_type(FieldType type);
// An integer, a numeric or money.
[[nodiscard]] bool is_exact_number(Kind kind);
[[nodiscard]] bool is_key(const TableSpec& spec, std::size_t position);

constexpr std::size_t kKeyLimit = 16;
// The coordinates of a GEOGRAPHY.
constexpr int kWgs84 = 4326;

// How a field's values come from the source's, beyond what its type says.
struct Mapping {
  // What the text is read as. kPlain for one that is kept as text, whatever its type's form.
  Form form = Form::kPlain;
  // For a PostGIS value, the SRID that goes with its WKT; otherwise 0.
  int srid = 0;
  // Some values do not fit, and their text goes into kExactField.
  bool exact = false;
  // A `text_typed` table has PostgreSQL's text in a STRING instead, so the two may share a view.
  bool was_text = false;

  [[nodiscard]] bool is_geography() const { return form == Form::kGeography || srid == kWgs84; }
  bool operator==(const Mapping&) const = default;
};

struct Storage {
  FieldType type;
  Mapping mapping;

  bool operator==(const Storage&) const = default;
};

// For the spec's column at `position`. Throws kConfig for an unusable override.
[[nodiscard]] Storage storage_of(const TableSpec& spec, std::size_t position);
// What `convert` is to read the column's values as, or its elements.
[[nodiscard]] Type source_type(const Column& column, const Storage& storage);

}  // namespace walferry::bigquery
