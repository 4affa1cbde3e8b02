#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <variant>

#include "bigquery/encoding/types.h"

// Takes single values between PostgreSQL's text and BigQuery's types.
namespace walferry::bigquery {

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
