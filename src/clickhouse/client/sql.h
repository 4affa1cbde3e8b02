#pragma once

#include <fmt/format.h>
#include <xxhash.h>

#include <random>
#include <string>
#include <string_view>
#include <vector>

#include "base/each_of.h"
#include "model/schema.h"
#include "model/utf8.h"
#include "model/version.h"

// Pieces of ClickHouse SQL. Every name and value enters a statement through these.
namespace walferry::clickhouse {

[[nodiscard]] inline std::string join(const std::vector<std::string>& parts,
                                      std::string_view separator = ", ") {
  return fmt::format("{}", fmt::join(parts, separator));
}

[[nodiscard]] inline std::string identifier(std::string_view name) {
  return backslash_quoted(name, '`');
}

[[nodiscard]] inline std::string identifier(const TableName& name) {
  return identifier(name.space) + "." + identifier(name.table);
}

[[nodiscard]] inline std::string identifiers(const std::vector<std::string>& names) {
  return join(each_of(names, [](const std::string& name) { return identifier(name); }));
}

// The UInt128 that stands for a version, in decimal.
[[nodiscard]] inline std::string version_number(Version version) {
  __extension__ using UInt128 = unsigned __int128;
  return fmt::format("{}", (UInt128{version.commit} << 64) | version.change);
}

[[nodiscard]] inline std::string literal(std::string_view text) {
  return backslash_quoted(text, '\'');
}

[[nodiscard]] inline std::string literal(Version version) {
  return "toUInt128('" + version_number(version) + "')";
}

// Sixteen hexadecimal digits.
[[nodiscard]] inline std::string fingerprint(std::string_view text) {
  return fmt::format("{:016x}", XXH3_64bits(text.data(), text.size()));
}

[[nodiscard]] inline std::string random_id() {
  std::random_device source;
  return fmt::format("{:08x}{:08x}", source(), source());
}

}  // namespace walferry::clickhouse
