#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <vector>

#include "bigquery/ddl/manifest.h"

// What BigQuery can hold, and what may share a table. The checks throw kConfig.
namespace walferry::bigquery {

// For a table under CDC.
constexpr std::size_t kFieldLimit = 2000;

// The spec's columns with their names and types, but with no fields yet.
[[nodiscard]] Member member_for(const TableSpec& spec);
[[nodiscard]] bool same_key(const Layout& one, const Layout& other);

void check_spec(const TableSpec& spec, std::span<const TableSpec> peers);
// That `wanted` may write under a name that has a manifest.
void check_claim(const Manifest& manifest, Shape shape, const TableName& name,
                 const Member& wanted);
// That `wanted` fits beside each of `members`, other than its own earlier self.
void check_fellows(const TableName& name, const Member& wanted, std::span<const Member> members);

// Columns that can lose values, and names that change.
[[nodiscard]] std::vector<std::string> notices(const TableSpec& spec);

}  // namespace walferry::bigquery
