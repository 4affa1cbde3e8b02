#pragma once

#include <map>
#include <string>

#include "plan/selection.h"
#include "postgres/catalog/catalog.h"

namespace walferry {

struct PublishingResult {
  bool changed = false;
  // For each table that could not be added or removed, the reason and the fix.
  std::map<TableName, std::string> failures;
};

// Whether `update_publication` would have nothing to do.
[[nodiscard]] bool publishes_as_wanted(const postgres::Catalog& catalog,
                                       const Selection& selection);

// Makes the publication that walferry keeps hold the wanted tables and no others. A table that has
// lost its key is not wanted, and goes first: while it is published, its updates fail.
[[nodiscard]] PublishingResult update_publication(postgres::Connection& source,
                                                  const SourceSetup& setup,
                                                  const postgres::Catalog& catalog,
                                                  const Selection& selection);

}  // namespace walferry
