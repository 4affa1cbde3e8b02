#pragma once

#include <string>
#include <vector>

#include "clickhouse/client/server.h"
#include "model/hashing.h"

namespace walferry::clickhouse::history {

// Lets a query of `table` have the hashes of `texts`, as in Rebuild::to_hash. The server is never
// told the secret, so each distinct text is read once, and its hash is stored in a new table,
// `scratch`, which the caller drops. No plain text is sent. Gives what follows the table's name in
// that query; with no texts, it does nothing and that is empty.
[[nodiscard]] std::string join_hashes(Server& server, const TableName& table,
                                      const std::vector<std::string>& texts,
                                      const HashSecret& secret, const TableName& scratch);

}  // namespace walferry::clickhouse::history
