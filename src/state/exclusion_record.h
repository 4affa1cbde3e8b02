#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "model/schema.h"
#include "postgres/client/connection.h"

namespace walferry {

// The configuration goes by names, and a source's names change. This is what earlier looks at its
// catalog have shown, so that a change lets nothing out. It holds names and never a decision:
// taking an exclusion out of the configuration ends it everywhere.
struct ExclusionRecord {
  struct Table {
    postgres::Oid oid = 0;
    // As last seen. A table that is made again, as by a restore, is known by this.
    TableName name;
    bool gone = false;
    // Whether the configuration has ever selected it.
    bool selected = false;
    // Names that some exclusion matches: those that it had, and those of its parents.
    std::set<TableName> other_names;
    // For a table that appeared later, the column names that were excluded anywhere by then.
    std::set<std::string> withheld;
    // The names under which each column has been excluded.
    std::map<ColumnId, std::set<std::string>> columns;

    bool operator==(const Table&) const = default;
  };

  // The identifier of the cluster whose oids these are.
  std::string system;
  // None while the configuration excludes nothing.
  std::optional<std::vector<Table>> tables;
  // A name that an excluded column has taken, and the name in `exclude_columns` that it stands for.
  std::set<std::pair<std::string, std::string>> aliases;
  // Whether each pattern with a column's name, or with "" for itself, has ever matched anything.
  std::map<std::pair<std::string, std::string>, bool> matched;

  bool operator==(const ExclusionRecord&) const = default;
};

}  // namespace walferry
