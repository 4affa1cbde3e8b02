#pragma once

#include <cstddef>
#include <memory>
#include <vector>

#include "model/hashing.h"
#include "model/row_batch.h"
#include "postgres/client/pool.h"
#include "postgres/table/table_access.h"

namespace walferry::postgres {

// Among `columns`, the transaction that wrote the row: PostgreSQL's number for xmin.
constexpr ColumnId kWriterColumn = -2;

// A statement locks every leaf that it may read, and their indexes. It may lock this many.
constexpr std::size_t kMostLeavesAtOnce = 64;

class PlainKeys;

struct LookupRequest {
  RowSource source;
  std::vector<ColumnId> key;
  std::vector<ColumnId> columns;
  // Whether a key has one row at most, and an index that finds it.
  bool unique = true;
  // How many partitions the table has, if any.
  std::size_t leaves = 0;
  // These are hashed in the rows that are found.
  HashedColumns hashed;
  // Set if they are hashed in the keys too. A search from the first key on may then read the table.
  std::shared_ptr<PlainKeys> plain_keys;
};

struct FoundRows {
  // The request's columns, in the order of the keys. One that has been dropped is NULL.
  RowBatch rows;
  // For each row, the place of its key.
  std::vector<std::size_t> places;
  // The keys before this place are dealt with, whether or not they have a row.
  std::size_t end = 0;
  bool table_dropped = false;
};

// Reads the present values of the rows with these keys, from the key at `first` on. It goes as far
// as a few megabytes allow, and at least one key.
[[nodiscard]] FoundRows look_up(Pool& pool, const LookupRequest& request, const RowBatch& keys,
                                std::size_t first);

// The places of those keys that belong in the partition `request.source.leaf`, whether or not it
// has their rows; none if it is no longer a partition. It reads no table.
[[nodiscard]] std::vector<std::size_t> keys_in_partition(Connection& connection,
                                                         const LookupRequest& request,
                                                         const RowBatch& keys);

}  // namespace walferry::postgres
