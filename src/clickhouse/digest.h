#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "clickhouse/target.h"

// What it takes to compare a table's rows with its source's.
namespace walferry::clickhouse {

[[nodiscard]] std::vector<RowDigest> digest_rows(const TableTarget& target, const RowBatch& rows);

// The query whose answer a RowScanner reads. `only` is as for Destination::scan.
[[nodiscard]] std::string scan_query(const TableTarget& target, const RowBatch* only);
// Of a key that a RowScanner gave.
[[nodiscard]] std::vector<std::string> key_texts(const TableTarget& target, std::string_view key);

}  // namespace walferry::clickhouse
