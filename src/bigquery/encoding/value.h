#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <variant>

#include "model/schema.h"

// BigQuery's types, and how single values pass between them and PostgreSQL's text.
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

struct Value {
  // NULL, or the form that is sent: BOOL, INT64, DATE and TIMESTAMP are integers.
  std::variant<std::monostate, std::int64_t, double, std::string_view> stored;
  // What was done because the type cannot hold the value as it was, or empty.
  std::string_view rule;
};

// BYTES takes the bytes of a bytea, and the text of any other kind. The result may point into
// `text` or `scratch`.
[[nodiscard]] Value convert(Scalar scalar, const Type& source, std::string_view text,
                            std::string& scratch);

// A GoogleSQL constant that is exactly the value; none if there is no such thing.
[[nodiscard]] std::optional<std::string> sql_constant(FieldType type, const Type& source,
                                                      std::string_view text);

// PostgreSQL's text for a cell of a query's result. `convert` gives the stored value back from it.
[[nodiscard]] std::string postgres_text(Scalar scalar, std::string cell);

}  // namespace walferry::bigquery
