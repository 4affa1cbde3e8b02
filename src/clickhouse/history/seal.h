#pragma once

#include <optional>
#include <string>

#include "clickhouse/client/cluster.h"
#include "clickhouse/encoding/target.h"
#include "destination/history_store.h"

// HistoryStore's methods that change a table's rows.
namespace walferry::clickhouse::history {

[[nodiscard]] inline TableName plan_table_name(const std::string& database, const std::string& id) {
  return {database, "_walferry_plan_" + id};
}

// Its plan is a table in `database`; see SealSql.
[[nodiscard]] Sealed seal(Cluster& cluster, const std::string& database, const TableTarget& target,
                          const Seal& seal, SealProgress progress);
void expire(Cluster& cluster, const TableTarget& target, std::uint64_t sealed, Moment kept_from);

}  // namespace walferry::clickhouse::history
