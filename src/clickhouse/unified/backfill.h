#pragma once

#include <vector>

#include "clickhouse/client/cluster.h"
#include "clickhouse/ddl/design.h"
#include "clickhouse/encoding/target.h"

namespace walferry::clickhouse {

// Gives a member's rows the backfill of its added columns, which are at `positions` in its spec. A
// DEFAULT cannot do that, as it would show in the other members' rows too. So the server writes
// each live row again, with its version raised by one: that outranks a late copy of the old row,
// and no later change. The member must not have written to these columns yet, and so every NULL in
// them is an old row's. Gives false, and writes nothing, if some backfill cannot be stored exactly.
[[nodiscard]] bool backfill(Cluster& cluster, const TableTarget& target, Version floor,
                            const std::vector<std::size_t>& positions, const StoredColumns& actual,
                            const Features& features);

}  // namespace walferry::clickhouse
