#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <vector>

#include "bigquery/ddl/manifest.h"
#include "destination/fan_in.h"

// What BigQuery can hold, and what may share a table. The checks throw kConfig.
namespace walferry::bigquery {

// For a table under CDC.
constexpr std::size_t kFieldLimit = 2000;

// The spec's columns with their names and types, but with no fields yet.
[[nodiscard]] Member member_for(const TableSpec& spec);

// For destination/fan_in.h.
[[nodiscard]] std::string key_text(const Member& member);
[[nodiscard]] std::string matching_name(const MemberColumn& column);
[[nodiscard]] inline const std::string& type_text(const MemberColumn& column) {
  return column.source_type;
}
[[nodiscard]] std::optional<MemberColumn> widened(MemberColumn column, const MemberColumn& other);

void check_spec(const TableSpec& spec, std::span<const TableSpec> peers);
// That `wanted` may write under a name that has a manifest.
void check_claim(const Manifest& manifest, ViewKind kind, const TableName& name,
                 const Member& wanted);

// Columns that can lose values, and names that change.
[[nodiscard]] std::vector<std::string> notices(const TableSpec& spec);

}  // namespace walferry::bigquery
