#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "clickhouse/ddl/catalog.h"
#include "clickhouse/ddl/design.h"
#include "model/history.h"

// The table that a history's spec calls for, and how another's versions get into it. No I/O.
namespace walferry::clickhouse::history {

[[nodiscard]] inline TableName storage_of(const TableSpec& spec) {
  return versions_table(table_of_history(spec.name));
}

// What is left for the code that plans any table's columns.
[[nodiscard]] TableSpec without_layout(TableSpec spec);

// As design_table.
[[nodiscard]] Design design_versions(const TableSpec& spec, const Features& features,
                                     const StoredColumns& present = {});

// A table for the spec that takes all the versions of an old one. Its types are wide enough for
// both where they can be. Where they cannot, an old value keeps its text in kExactColumn.
struct Rebuild {
  Design design;
  // For each of its columns, an expression over the old table's.
  std::vector<std::string> values;
  // For each column that gets hashed, an expression for its old text. `values` has its hash under
  // the name that `hash_alias` gives for its place here.
  std::vector<std::string> to_hash;
  // The old table is that already.
  bool needless = false;
};

[[nodiscard]] inline std::string hash_alias(std::size_t place) {
  return "_walferry_hash_" + std::to_string(place);
}

// None if a new column's backfill cannot be exact. A column that is hashed otherwise than it was
// loses its values, unless they are plain and it is among `hashable`.
[[nodiscard]] std::optional<Rebuild> plan_rebuild(const TableSpec& spec, const Features& features,
                                                  const Object& old,
                                                  const std::set<ColumnId>& hashable);

}  // namespace walferry::clickhouse::history
