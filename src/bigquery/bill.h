#pragma once

#include "destination/bill.h"
#include "model/schema.h"

namespace walferry::bigquery {

// At Google's list prices for the US multi-region, on demand, and with nothing free.
[[nodiscard]] TableBill daily_bill(const TableSpec& spec, const TableUsage& usage);

}  // namespace walferry::bigquery
