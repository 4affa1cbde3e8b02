#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "bigquery/ddl/manifest.h"

// Tags and row policies are set on a table's fields, and are meant for the view's columns. This
// works out where they belong once the columns have other fields. No I/O.
namespace walferry::bigquery {

// The fields of `to` that get values which those of `from` had. In one table, only those that a
// column has newly come to. If `from` has no members, fields go by their names.
[[nodiscard]] std::vector<Heir> heirs_of(const Generation& from, const Generation& to);

// In one table, the fields that some member wrote to in `from`, and no longer does in `to`.
[[nodiscard]] std::vector<std::string> vacated_fields(const Generation& from, const Generation& to);

// Those of `fields` that a row policy's filter may name.
[[nodiscard]] std::vector<std::string> fields_named_in(std::string_view filter,
                                                       const std::vector<std::string>& fields);
// The filter for another table. None unless each of `fields` that it names has just one heir.
[[nodiscard]] std::optional<std::string> filter_for_heirs(std::string_view filter,
                                                          const std::vector<std::string>& fields,
                                                          const std::vector<Heir>& heirs);

}  // namespace walferry::bigquery
