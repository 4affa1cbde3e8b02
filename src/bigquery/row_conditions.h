#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "bigquery/ddl/manifest.h"
#include "bigquery/encoding/encoder.h"

// Conditions, as SQL, on the rows of a table that a query calls `r`.
namespace walferry::bigquery {

// Starts with " AND". None unless it picks just the rows that the source would pick by the bound.
[[nodiscard]] std::optional<std::string> bound_sql(const TableSpec& spec, const RowFormat& format,
                                                   const KeyBound& bound);
// Starts likewise, or is empty. It picks the rows with the keys of `keys`, and maybe others.
[[nodiscard]] std::string keys_sql(const TableSpec& spec, const RowFormat& format,
                                   const RowBatch& keys);
// Likewise for just the first row's key. A part that is NULL there may have any value.
[[nodiscard]] std::string key_sql(const TableSpec& spec, const RowFormat& format,
                                  const Member& member, const RowBatch& key);

// For the rows with a value in one of these fields; empty if there are none.
[[nodiscard]] std::string has_values_sql(const std::vector<Field>& fields,
                                         const std::vector<std::string>& names);
[[nodiscard]] std::string version_is(std::string_view comparison, Version version);

}  // namespace walferry::bigquery
