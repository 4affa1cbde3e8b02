#pragma once

#include <memory>

#include "clickhouse/client/cluster.h"
#include "destination/pipe_tables.h"

namespace walferry::clickhouse::pipe {

[[nodiscard]] std::unique_ptr<PipeTables> make_takeover(Cluster& cluster,
                                                        const DestinationConfig& config);

}  // namespace walferry::clickhouse::pipe
