#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/spool.h"
#include "model/hashing.h"
#include "model/keyless.h"
#include "model/row_batch.h"
#include "postgres/client/connection.h"
#include "postgres/table/binary_row.h"
#include "postgres/table/table_access.h"

// Reading a table in ranges, each in a short transaction of its own.
namespace walferry::postgres {

// A leaf's pages at one moment. Rows in later pages are newer, and so come by the stream.
struct Extent {
  // 0 for a whole table, whose last range then has no end.
  Oid leaf = 0;
  Oid file = 0;
  std::uint64_t pages = 0;
  std::uint64_t pages_per_range = 1;
  // The ranges are shares of the keys' hashes, and each scans the leaf. That is for a leaf whose
  // rows have no ctid that the role may read, or must be read with the others of their key.
  bool by_hash = false;
  // What `measure` looked up, to spare a small table's one range the same round trips. May be null.
  std::shared_ptr<const TableAccess> access;

  [[nodiscard]] std::uint64_t ranges() const {
    return (pages + pages_per_range - 1) / pages_per_range;
  }
};

struct CopyRequest {
  Oid table = 0;
  // The rows come out with these columns.
  std::shared_ptr<const TableSpec> spec;
  // Those that the server is asked for: all but a RowIdentity's.
  std::vector<CopyColumn> columns;
  // Without hidden columns.
  std::vector<ColumnId> key;
  // The publication whose row filter for the table applies, or 0.
  Oid filtered_by = 0;
  // The leaves of a table with a key in which that need not be unique.
  std::set<Oid> with_equal_keys;
  // The leaves whose rows go into the checksum.
  std::set<Oid> summed;
  // See Leaf.
  std::set<Oid> opaque;
  // An exported snapshot to read from, or empty.
  std::string snapshot;
  Version version;
  std::size_t max_row_size = 0;
  // With no key, the RowIdentity::number of a range's first row.
  std::uint64_t first_row = 0;
  HashedColumns hashed;
};

// None if the leaf is gone.
[[nodiscard]] std::optional<Extent> measure(Connection& connection, const CopyRequest& request,
                                            Oid leaf, std::size_t rows_per_range);
// One extent for reading all that the table shows, whichever leaves it has.
[[nodiscard]] Extent whole_table(std::span<const Extent> leaves);

// The most memory that a range's rows should take at once.
constexpr std::size_t kBatchBytes = std::size_t{24} << 20;

struct RangeSink {
  // Where to add the next few rows; null if there is no room until `store` is called.
  std::function<RowBatch*()> room;
  // Gets a position above all that was read.
  std::function<void(Lsn)> store;
  // Forgets the rows that have been added.
  std::function<void()> discard;
};

// Reads range `index` of the extent, spooling what the sink has no room for, and only then has it
// stored. So a slow `store` holds no lock, and gets no row that a crash could erase. Returns the
// range's checksum; none, having stored nothing, if the leaf was rewritten or dropped.
[[nodiscard]] std::optional<Checksum> copy_range(Connection& connection, const CopyRequest& request,
                                                 const Extent& extent, std::uint64_t index,
                                                 SpoolSpace& spool_space, const RangeSink& sink);

// What the checksums of the summed leaves' ranges would add up to if they were copied now.
[[nodiscard]] Checksum sum_rows(Connection& connection, const CopyRequest& request,
                                std::size_t rows_per_range);

// Hands over the range's rows as they come, to a `visit` that is quick and stores nothing. After
// DDL in the middle, it may have been given wrong rows, or some twice. Returns false if the leaf
// was rewritten or dropped.
[[nodiscard]] bool scan_range(Connection& connection, const CopyRequest& request,
                              const Extent& extent, std::uint64_t index,
                              const std::function<void(const RowBatch&)>& visit);

// Adds a line of COPY's text format as a row. `scratch` is kept for its memory.
void add_copy_line(std::string_view line, Version version, RowBatch& rows, std::string& scratch);

// The message for a row past the size limit.
[[nodiscard]] std::string large_row(std::size_t size, std::size_t limit);

}  // namespace walferry::postgres
