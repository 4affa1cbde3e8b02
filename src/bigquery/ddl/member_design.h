#pragma once

#include <span>
#include <string>
#include <vector>

#include "bigquery/ddl/manifest.h"

// What one spec becomes in BigQuery, whatever is there already. No I/O.
namespace walferry::bigquery {

// For a table under CDC.
constexpr std::size_t kFieldLimit = 2000;

// The spec's columns with their names and types, but with no fields yet.
[[nodiscard]] Member member_for(const TableSpec& spec);
[[nodiscard]] Storage stored_as(const MemberColumn& column);

// That BigQuery can hold the table, and that it may share one with `peers`. Throws kConfig.
void check_spec(const TableSpec& spec, std::span<const TableSpec> peers);
// Names that change, overrides that lose values, and what BigQuery makes of the layout.
[[nodiscard]] std::vector<std::string> notices(const TableSpec& spec);
// As Destination::gains.
[[nodiscard]] std::vector<std::string> retyped_columns(const TableSpec& spec);

}  // namespace walferry::bigquery
