#pragma once

#include <cstddef>
#include <span>
#include <string>

#include "clickhouse/client/cluster.h"
#include "destination/destination.h"

// The server's limits on how many objects it has, and Keeper's on how long each may be.
namespace walferry::clickhouse {

// As TableCatalog::require_room. A user who may not read the server's limits is held to none.
void require_room(Cluster& cluster, const std::string& state_database,
                  std::span<const Demand> demands);

// Whether the statement that makes this object is stored in Keeper.
[[nodiscard]] bool passes_keeper(Cluster& cluster, const TableName& name);
// Throws kConfig if a union view of that length would break the server's connection to Keeper.
void require_keeper_takes(const TableName& view, std::size_t bytes);

}  // namespace walferry::clickhouse
