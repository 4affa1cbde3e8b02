#pragma once

#include <string>

#include "clickhouse/client/cluster.h"

namespace walferry::clickhouse {

// Finds out what the ClickHouse user may not do before it is first needed, which may be long after
// the start. Throws kConfig, with the settings that are forbidden or the grants that are missing
// for a table like this one. A server that is too old to tell of grants passes.
void check_access(Cluster& cluster, const DestinationConfig& config, const TableSpec& spec);

}  // namespace walferry::clickhouse
