#pragma once

#include <stdexcept>
#include <string>
#include <vector>

#include "config/config.h"
#include "plan/desired_table.h"
#include "plan/exclusions.h"
#include "postgres/catalog/catalog.h"

namespace walferry {

// The table has no key that the stream would carry, or publishing it would make the
// application's updates fail.
class Unpublishable : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// Chooses a table's columns and key, and checks its settings. Fills in all of DesiredTable but
// where the rows go. `copied` is what its copy has now, or null. Throws Unpublishable, or kConfig
// for settings that would not give an exact copy.
[[nodiscard]] DesiredTable plan_table(const postgres::Catalog& catalog,
                                      const postgres::SourceTable& table,
                                      const SourceConfig& source, const TableConfig& settings,
                                      const ExcludedColumns& excluded, const TableSpec* copied,
                                      std::vector<std::string>& notices);

// The names that an SQL expression uses, other than those of functions.
[[nodiscard]] std::vector<std::string> names_in(std::string_view expression);

}  // namespace walferry
