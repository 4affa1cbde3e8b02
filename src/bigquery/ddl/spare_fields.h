#pragma once

#include <string>
#include <vector>

#include "bigquery/ddl/catalog.h"

namespace walferry::bigquery {

// Drops the fields of the view's table that no member uses any more. Gives those that BigQuery
// refuses to drop, as it does in a table with row access policies.
[[nodiscard]] std::vector<std::string> drop_spare_fields(Rest& rest, Catalog& catalog,
                                                         const Manifest& manifest);

}  // namespace walferry::bigquery
