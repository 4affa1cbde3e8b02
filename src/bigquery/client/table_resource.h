#pragma once

#include <array>
#include <cstdint>
#include <nlohmann/json_fwd.hpp>
#include <span>
#include <string>
#include <vector>

#include "bigquery/encoding/types.h"

// A table as the REST API describes it. No I/O.
namespace walferry::bigquery {

struct Partitioning {
  std::string field;  // Empty for none.
  // HOUR, DAY, MONTH or YEAR; or empty for ranges of an integer, by their start, end and width.
  std::string unit;
  std::array<std::int64_t, 3> range{};

  bool operator==(const Partitioning&) const = default;
};

struct TableDefinition {
  std::vector<Field> fields;
  std::vector<std::string> key;
  std::vector<std::string> clustering;
  std::string description;
  Partitioning partitioning;
};

// A table, view or function as it was read.
struct StoredTable {
  std::string etag;
  std::string description;
  std::string query;          // Empty for a table.
  std::vector<Field> fields;  // Those of a type that walferry knows.
  std::string schema_json;    // All of them, with whatever others have added.
  bool expires = false;
  std::uint64_t created_at = 0;  // In milliseconds since 1970.
  std::int64_t max_staleness = 0;
  // The fields that a tag or a data policy closes or masks for some readers.
  std::vector<std::string> guarded;
  // What users have set on the whole of it: labels, tags and the encryption key.
  std::string properties_json;
};

// A field that gets values which another has had.
struct Heir {
  std::string field;
  std::string forebear;
  // It holds their text among that of other columns, and so does not stand for the forebear.
  bool shared = false;

  bool operator==(const Heir&) const = default;
};

// What a table takes from the one whose place it takes, or its fields from others of its own.
struct Inheritance {
  const StoredTable* from = nullptr;
  // Of a field's forebears, the first that is guarded counts.
  std::vector<Heir> heirs;
  // `from` is another table, and what that has replaces what this one has.
  bool whole = false;
};

[[nodiscard]] StoredTable read_table(const nlohmann::json& table);
// The bodies of tables.insert and tables.patch. The second is empty if nothing would change.
[[nodiscard]] nlohmann::json new_table_json(const TableDefinition& definition,
                                            const Inheritance& inheritance);
[[nodiscard]] nlohmann::json extension_json(const StoredTable& table, std::span<const Field> added,
                                            const Inheritance& inheritance);
[[nodiscard]] nlohmann::json clustering_json(const std::vector<std::string>& fields);

}  // namespace walferry::bigquery
