#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "clickhouse/encoding/types.h"

// The types and the forms of values in a table that a ClickPipes or PeerDB pipe made.
namespace walferry::clickhouse {

// Where a pipe stores a value otherwise than walferry does.
enum class PipeForm : std::uint8_t {
  kNone,
  // As a String.
  kJson,      // With no spaces, and its keys in order.
  kInterval,  // A JSON object of its parts.
  kHstore,    // A JSON object.
  kPoint,     // As in POINT(1.000000 2.000000).
  // As a moment or a time.
  kFinite,  // Infinity is as NULL.
  kClock,   // A time of day, as its distance from midnight UTC.
};

[[nodiscard]] PipeForm pipe_form(const Type& source, const StoredType& stored);

// For the forms that are a String. Text that has the form already comes back as it is, and so does
// any that is not of the column's type.
[[nodiscard]] std::string in_pipe_form(PipeForm form, std::string_view text);

// Whether a column that the pipe made as `stored` can take values of `source`.
[[nodiscard]] bool pipe_column_takes(const Type& source, const StoredType& stored);
// The type that such a column is to have. `usual` is what a new one would get. It is `stored`,
// unless the source's column has outgrown that.
[[nodiscard]] StoredType pipe_column_type(const Type& source, const StoredType& stored,
                                          StoredType usual);
// Whether `stored` is too narrow because the user had the pipe make it so, by the look of it.
[[nodiscard]] bool is_users_choice(const Type& source, const StoredType& stored,
                                   const StoredType& usual);

}  // namespace walferry::clickhouse
