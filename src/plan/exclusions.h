#pragma once

#include <algorithm>
#include <map>
#include <string>
#include <vector>

#include "config/config.h"
#include "postgres/catalog/catalog.h"
#include "state/record.h"

// What stays out of a source's copy. No I/O. In doubt, a thing stays out:
//
// - The `exclude_columns` of all sections that match a table add up.
// - A table also answers to the names that it had, and to those of its parents and children. A
//   column also answers to the names under which it was excluded.
// - A table that appears later may have been filled from any other, so it lacks every column name
//   that is excluded anywhere in the source.
// - `columns` leaves out more; see allow_lists.h.
//
// Which columns are hashed is decided by the same rules, with `hash_columns` for `exclude_columns`.
namespace walferry {

[[nodiscard]] inline bool has(const std::vector<std::string>& names, const std::string& name) {
  return std::ranges::find(names, name) != names.end();
}
[[nodiscard]] inline bool has_all(const std::vector<std::string>& names,
                                  const std::vector<std::string>& wanted) {
  return std::ranges::all_of(wanted, [&](const std::string& name) { return has(names, name); });
}

[[nodiscard]] inline bool any_matches(const std::vector<TablePattern>& patterns,
                                      const TableName& name) {
  return std::ranges::any_of(patterns, [&](const TablePattern& p) { return p.matches(name); });
}

// What is stored of a source, which must outlive the call that it is given to.
struct Known {
  std::map<TableKey, const TableRecord*> tables;
  const ExclusionRecord& exclusions;
  // The identifier of the cluster that the catalog was read from; empty if it is not known.
  std::string system;
  // As in Checkpoint; none before the first start, which makes that publication if it may.
  std::optional<postgres::Oid> insert_publication;

  [[nodiscard]] static Known of(const SourceRecord& record, std::string system) {
    Known known{{}, record.exclusions, std::move(system)};
    if (record.checkpoint) known.insert_publication = record.checkpoint->insert_publication;
    for (const auto& [key, table] : record.tables) known.tables[key] = &table;
    return known;
  }
};

// For each excluded column, the name under which it is excluded.
using ExcludedColumns = std::map<ColumnId, std::string>;

struct Exclusions {
  struct Table {
    // Why the whole table stays out, though `exclude_tables` does not match its name; or empty.
    std::string reason;
    // The table is not excluded itself, but cannot be copied without one that is.
    bool conflict = false;
    ExcludedColumns columns;
    // The same for those that are hashed. None of them is excluded.
    ExcludedColumns hashed;
    // For the columns that the configuration does not exclude or hash in so many words.
    std::vector<std::string> notices;
  };

  // One for each of the catalog's chosen tables.
  std::map<postgres::Oid, Table> tables;
  // What to store for the next look. Its `matched` is left empty.
  ExclusionRecord record;
};

// What to write in the configuration to have an excluded column copied.
[[nodiscard]] std::string advice_to_include(const TableName& table, const std::string& column);

[[nodiscard]] Exclusions decide_exclusions(const SourceConfig& source,
                                           const postgres::Catalog& catalog, const Known& known);

}  // namespace walferry
