#pragma once

#include <algorithm>
#include <string>
#include <vector>

#include "config/config.h"
#include "plan/desired_table.h"
#include "postgres/catalog/catalog.h"

// A table with inheritance children is one copy, with the rows of them all. No I/O.
namespace walferry {

[[nodiscard]] inline bool has_all(const std::vector<std::string>& names,
                                  const std::vector<std::string>& wanted) {
  return std::ranges::all_of(
      wanted, [&](const auto& name) { return std::ranges::count(names, name) != 0; });
}

// The indexes that may serve as the key, best first: the table's own, and then its children's.
[[nodiscard]] std::vector<postgres::UniqueIndex> key_candidates(const postgres::SourceTable& table);

// Completes a plan that has been made as for a table without children. It adds kChildColumn, and
// decides for each leaf whether it is streamed or polled.
void plan_children(const postgres::Catalog& catalog, const postgres::SourceTable& table,
                   const SourceConfig& source, DesiredTable& desired,
                   std::vector<std::string>& notices);

}  // namespace walferry
