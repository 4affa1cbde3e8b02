#pragma once

#include <string>
#include <vector>

#include "config/config.h"
#include "plan/exclusions.h"
#include "postgres/catalog/catalog.h"

// Finds the names in a source's settings that match nothing and never did. A misspelt exclusion
// excludes nothing, so it must not pass in silence. No I/O.
namespace walferry {

struct UnmatchedColumn {
  TablePattern pattern;
  std::string column;
  // Under a wildcard at the top of the file, where a match in another source will do.
  bool shared = false;
  // The source has not run with this setting, so it cannot be that the column was dropped since.
  bool is_new = false;
};

// Fills in `exclusions.record.matched`. Only the columns of the chosen tables are looked at.
[[nodiscard]] std::vector<UnmatchedColumn> match_settings(const SourceConfig& source,
                                                          const postgres::Catalog& catalog,
                                                          const Known& known,
                                                          Exclusions& exclusions);

// For the pattern of a [table] section or in `exclude_tables`; with a column, for that name in it.
[[nodiscard]] bool has_matched(const ExclusionRecord& record, const TablePattern& pattern,
                               const std::string& column = "");

[[nodiscard]] std::string describe(const UnmatchedColumn& unmatched);

}  // namespace walferry
