#pragma once

#include <string>
#include <string_view>

#include "bigquery/ddl/manifest.h"

// The SQL of views, and of reads from the tables behind them.
namespace walferry::bigquery {

// The view's whole text, with the manifest.
[[nodiscard]] std::string view_query(std::string_view project, const Manifest& manifest);

// The column's value in a row of its own member, as `type`. The table's alias is `r`.
[[nodiscard]] std::string column_sql(const MemberColumn& column, FieldType type);

}  // namespace walferry::bigquery
