#pragma once

#include <string>
#include <vector>

#include "clickhouse/client/cluster.h"
#include "clickhouse/ddl/catalog.h"
#include "model/version.h"

// Keeps what the user has added to a table through a reload.
namespace walferry::clickhouse {

// For Design::settings, since some can only be given to a table as it is made.
[[nodiscard]] std::vector<std::string> read_settings(Server& server, const TableName& table);

// Gives `fresh` the settings, columns, codecs, indexes, projections and TTL of `old` that it lacks,
// except those that do not fit its columns. That is done before the load, which then builds them,
// and again when it is `loaded`, for what the user has added since. Constraints wait until then, so
// that the load is not stopped by one that the user has dropped meanwhile.
void carry_additions(const Node& node, const Object& old, const Object& fresh, bool loaded);

// Materialized views see only inserts into `table`. This inserts a delete marker for each row of
// `old` that `floor` takes away; `old` is `table` itself unless there was a swap. After a swap, it
// first inserts again all that the fresh table took under its staging name.
void feed_materialized_views(Cluster& cluster, const Node& node, const TableSpec& spec,
                             const Object& table, const Object& old, Version floor);

}  // namespace walferry::clickhouse
