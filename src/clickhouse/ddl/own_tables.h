#pragma once

#include <span>
#include <vector>

#include "base/batcher.h"
#include "clickhouse/ddl/swap.h"
#include "clickhouse/encoding/target.h"

// Destination's methods for a table that holds the rows of one source. Each looks at what every
// node has and does what is missing there, so it can be repeated after a crash at any point.
namespace walferry::clickhouse::own_tables {

// Gives a table's survey on each node. One takes the server longer the more tables it has.
using Surveys = Batcher<TableName, std::vector<Objects>>;

[[nodiscard]] TablePlan plan(Cluster& cluster, Surveys& shared, const TableSpec& spec);
[[nodiscard]] Created create(Cluster& cluster, Surveys& shared, const TableSpec& spec,
                             Version floor);
[[nodiscard]] std::vector<Opened> open(Cluster& cluster, std::span<const TableRef> tables);
[[nodiscard]] TargetPtr expose(Cluster& cluster, const TableTarget& target, Version floor);
[[nodiscard]] TargetPtr alter(Cluster& cluster, const TableSpec& from, const TableRef& to);
void remove(Cluster& cluster, const TableSpec& spec);

}  // namespace walferry::clickhouse::own_tables
