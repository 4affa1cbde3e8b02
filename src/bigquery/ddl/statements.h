#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "bigquery/ddl/manifest.h"

namespace walferry::bigquery {

// The DDL that is equal to the REST calls which take `table` from one manifest to the other. It is
// only shown. No I/O.
[[nodiscard]] std::vector<std::string> table_statements(std::string_view project,
                                                        const Manifest& before,
                                                        const Manifest& after,
                                                        const TableName& table);

}  // namespace walferry::bigquery
