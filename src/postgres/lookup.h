#pragma once

#include <cstddef>
#include <functional>
#include <span>
#include <string>
#include <vector>

#include "model/row_batch.h"
#include "postgres/connection.h"

namespace walferry::postgres {

// Among `columns`, the transaction that wrote the row: PostgreSQL's number for xmin.
constexpr ColumnId kWriterColumn = -2;

// Columns go by number, so that a rename since the change does no harm.
struct LookupRequest {
  Oid table = 0;
  bool partitioned = false;
  std::vector<ColumnId> key;
  std::vector<ColumnId> columns;
  // A condition on the table's columns, as from row_filter.
  std::string filter = "true";
};

// Reads the present values of the rows that have these keys, in the keys' order. `found` gets a
// key's place and the values, NULL for a dropped column, and returns whether to go on; stopping
// closes the connection. Nothing is found in a dropped table.
void look_up(Connection& connection, const LookupRequest& request, const RowBatch& keys,
             const std::function<bool(std::size_t, std::span<const Cell>)>& found);

}  // namespace walferry::postgres
