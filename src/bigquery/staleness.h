#pragma once

#include <cstdint>
#include <string_view>

#include "model/schema.h"

// A table's option max_staleness. With it BigQuery applies the table's changes in the background,
// and a query may miss those of that many seconds. Without it each query merges them for itself.
namespace walferry::bigquery {

class Rest;

// Reads the option as REST spells it, "0-0 0 0:15:0", and rounds up. 0 for none.
[[nodiscard]] std::int64_t staleness_seconds(std::string_view interval);
void set_staleness(Rest& rest, const TableName& table, std::int64_t seconds);

}  // namespace walferry::bigquery
