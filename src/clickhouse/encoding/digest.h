#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "clickhouse/client/cluster.h"
#include "clickhouse/encoding/target.h"

// What it takes to read a table's rows back, and to compare them with its source's.
namespace walferry::clickhouse {

[[nodiscard]] std::vector<RowDigest> digest_rows(const TableTarget& target, const RowBatch& rows);

// The query whose answer a RowScanner reads. `only` is as for Destination::scan.
[[nodiscard]] std::string scan_query(const TableTarget& target, const RowBatch* only);
// For Destination::read_latest. The answer is a series of strings, each for `decode_row`.
[[nodiscard]] std::string latest_rows_query(const Cluster& cluster, const TableTarget& target,
                                            const RowBatch& keys);
[[nodiscard]] RowBatch decode_row(const TableTarget& target, std::string_view row);

// Of a key that a RowScanner gave.
[[nodiscard]] std::vector<std::string> key_texts(const TableTarget& target, std::string_view key);

}  // namespace walferry::clickhouse
