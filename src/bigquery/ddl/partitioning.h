#pragma once

#include <string>

#include "bigquery/ddl/manifest.h"

// The setting partition_by, which is written as in BigQuery's PARTITION BY. No I/O.
namespace walferry::bigquery {

// `member` has the spec's columns. Throws kConfig for what BigQuery cannot partition by.
[[nodiscard]] Partitioning partitioning_for(const TableSpec& spec, const Member& member);
// Throws kConfig if the spec asks for other partitions than a table of several sources has.
void check_partitioning(const TableSpec& spec, const Member& member, const Generation& generation);
// The expression, for a table that has partitions.
[[nodiscard]] std::string partitioning_sql(const TableDefinition& definition);

}  // namespace walferry::bigquery
