#pragma once

#include <span>
#include <vector>

#include "clickhouse/client/cluster.h"
#include "clickhouse/encoding/target.h"

// Destination's methods for a table that holds the rows of one source. Each looks at what every
// node has and does what is missing there, so it can be repeated after a crash at any point.
namespace walferry::clickhouse::own_tables {

[[nodiscard]] TablePlan plan(Cluster& cluster, const TableSpec& spec);
[[nodiscard]] Created create(Cluster& cluster, const TableSpec& spec, Version floor);
[[nodiscard]] std::vector<Opened> open(Cluster& cluster, std::span<const TableRef> tables);
[[nodiscard]] TargetPtr expose(Cluster& cluster, const TableTarget& target, Version floor);
[[nodiscard]] TargetPtr alter(Cluster& cluster, const TableSpec& from, const TableRef& to);

}  // namespace walferry::clickhouse::own_tables
