#pragma once

#include <stdexcept>
#include <string>
#include <vector>

#include "config/config.h"
#include "plan/desired_table.h"
#include "plan/exclusions.h"
#include "plan/method.h"
#include "postgres/catalog/catalog.h"

namespace walferry {

// Chooses a table's columns, and checks its settings. Fills in all of DesiredTable but where the
// rows go. `copied` is what its copy has now, or null. `free_layout` is as in DesiredTable. Throws
// kConfig for settings that would not give an exact copy.
[[nodiscard]] DesiredTable plan_table(const postgres::Catalog& catalog,
                                      const postgres::SourceTable& table,
                                      const SourceConfig& source, const TableConfig& settings,
                                      const MethodChoice& choice, const ExcludedColumns& excluded,
                                      const ExcludedColumns& hashed, const TableSpec* copied,
                                      bool free_layout, std::vector<std::string>& notices);

// For MethodChoice::by_leaf. This completes a plan that has been made as for a table without
// children: it adds kChildColumn, and decides for each leaf whether it is streamed or polled.
void plan_children(const postgres::Catalog& catalog, const postgres::SourceTable& table,
                   const SourceConfig& source, DesiredTable& desired,
                   std::vector<std::string>& notices);

}  // namespace walferry
