#pragma once

#include "clickhouse/client/cluster.h"

// What a server keeps on its disk for some minutes after no query can see it. Both of the waits
// hurry the server where the user's privileges allow, and otherwise take as long as it does.
namespace walferry::clickhouse {

// Returns once the parts that merges and mutations have replaced so far are gone.
void await_replaced_parts(Cluster& cluster, const TableName& table);

// Likewise for the tables that have been dropped after a swap or a reload of `table`.
void await_dropped_tables(Cluster& cluster, const TableName& table);

}  // namespace walferry::clickhouse
