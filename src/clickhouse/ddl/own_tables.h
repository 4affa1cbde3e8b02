#pragma once

#include <string>

#include "clickhouse/client/cluster.h"
#include "clickhouse/encoding/target.h"

// Destination's methods for a table that holds the rows of one source. Each looks at what every
// node has and does what is missing there, so it can be repeated after a crash at any point.
namespace walferry::clickhouse::own_tables {

[[nodiscard]] TablePlan plan(Cluster& cluster, const TableSpec& spec);
[[nodiscard]] Created create(Cluster& cluster, const TableSpec& spec, Version floor);
[[nodiscard]] TargetPtr expose(Cluster& cluster, const TableTarget& target, Version floor);
[[nodiscard]] TargetPtr alter(Cluster& cluster, const TableSpec& from, const TableSpec& to,
                              const std::string& id, Version floor);

}  // namespace walferry::clickhouse::own_tables
