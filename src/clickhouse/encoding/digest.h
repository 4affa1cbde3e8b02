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
// For Destination::read_latest. The answer is a series of strings, each for `decode_row`. Each
// starts with a NUL, which tells it from the text of an error that ends the answer.
[[nodiscard]] std::string latest_rows_query(const Cluster& cluster, const TableTarget& target,
                                            const RowBatch& keys);
// Picks the rows that the source would pick by this bound. None unless that is certain.
[[nodiscard]] std::optional<std::string> bound_condition(const TableTarget& target,
                                                         const KeyBound& bound);
// For Destination::read_keys. The answer is for `decode_row` with `keys_only`.
[[nodiscard]] std::string keys_query(const Cluster& cluster, const TableTarget& target,
                                     std::span<const KeyBound> bounds, Version floor,
                                     Version below);
[[nodiscard]] RowBatch decode_row(const TableTarget& target, std::string_view row, bool keys_only);

// Of a key that a RowScanner gave.
[[nodiscard]] std::vector<std::string> key_texts(const TableTarget& target, std::string_view key);

}  // namespace walferry::clickhouse
