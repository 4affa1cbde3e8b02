#pragma once

#include <string>

#include "clickhouse/client/cluster.h"
#include "clickhouse/ddl/design.h"

// The SQL for kExactColumn, a Map from columns' names to PostgreSQL's text. A table gets it with
// its first column that can need it, and keeps it.
namespace walferry::clickhouse {

// The column's text, or NULL where the row has none.
[[nodiscard]] std::string exact_text(const std::string& column);

// `map`, with the texts that these need there.
[[nodiscard]] std::string with_exact_texts(std::string map, const std::vector<Backfill>& backfills);

// Has the rows' maps follow a change of columns: a dropped column's text goes, a renamed one's gets
// the new name, and an added one gets its own. The table has its new columns, and no rows of `to`.
// False if the user may not do that, so that it takes a reload.
[[nodiscard]] bool follow_columns_in_exact(Cluster& cluster, const TableName& table,
                                           const TableSpec& from, const TableSpec& to,
                                           const std::vector<Backfill>& backfills);

}  // namespace walferry::clickhouse
