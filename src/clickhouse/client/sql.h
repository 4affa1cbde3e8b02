#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "model/schema.h"
#include "model/version.h"

// Pieces of ClickHouse SQL. Every name and value enters a statement through these.
namespace walferry::clickhouse {

[[nodiscard]] std::string identifier(std::string_view name);
[[nodiscard]] std::string identifier(const TableName& name);
[[nodiscard]] std::string literal(std::string_view text);
[[nodiscard]] std::string literal(Version version);
// The UInt128 that stands for a version, in decimal.
[[nodiscard]] std::string version_number(Version version);

[[nodiscard]] std::string join(const std::vector<std::string>& parts,
                               std::string_view separator = ", ");
[[nodiscard]] std::string identifiers(const std::vector<std::string>& names);

// Sixteen hexadecimal digits.
[[nodiscard]] std::string fingerprint(std::string_view text);
[[nodiscard]] std::string random_id();

}  // namespace walferry::clickhouse
