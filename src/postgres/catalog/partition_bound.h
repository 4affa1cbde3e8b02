#pragma once

#include <string_view>

#include "postgres/catalog/catalog.h"

namespace walferry::postgres {

// Narrows `region` by a partition's bound as PostgreSQL prints it, such as "FOR VALUES IN (1, 2)".
// `column` is the first of the partition key, or 0 if that compares in a way of its own. No I/O.
void add_partition_bound(std::string_view text, ColumnId column, KeyRegion& region);

}  // namespace walferry::postgres
