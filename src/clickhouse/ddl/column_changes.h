#pragma once

#include <optional>
#include <string>
#include <vector>

#include "clickhouse/ddl/design.h"

namespace walferry::clickhouse {

struct ColumnChanges {
  // Commands for ALTER TABLE. The first list adds and widens columns, and goes by the names from
  // before the second. That one leaves each old name as an alias, which the next plan drops.
  std::vector<std::string> additions;
  std::vector<std::string> renames;
  std::vector<std::string> drops;  // Names.
  // Of the columns that are new to the spec, whether or not an earlier try has added them.
  std::vector<Backfill> backfills;

  [[nodiscard]] bool empty() const { return additions.empty() && renames.empty() && drops.empty(); }
};

// Gives `present` the narrowest type that also holds the values of `wanted`, and returns the
// command that does so. None if it has that type already, or cannot get it in place.
[[nodiscard]] std::optional<std::string> widen_column(StoredColumn& present,
                                                      const StoredColumn& wanted,
                                                      const Column& column);

// What is left to do to take a table with the `actual` columns from one spec to the next. None if
// only a reload can do it, as when a column has been dropped, retyped or replaced by a statement
// that came late. `numbered` says that the columns' comments can be trusted to tell that. No I/O.
[[nodiscard]] std::optional<ColumnChanges> plan_column_changes(const TableSpec& from,
                                                               const TableSpec& to,
                                                               const StoredColumns& actual,
                                                               const Features& features,
                                                               bool numbered = true);

}  // namespace walferry::clickhouse
