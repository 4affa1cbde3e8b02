#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "model/row_batch.h"
#include "postgres/binary_row.h"
#include "postgres/connection.h"
#include "postgres/spool.h"

// Reading a table by ranges of pages, each in a short transaction of its own.
namespace walferry::postgres {

// A leaf's pages at one moment. Rows in later pages are newer, and so come by the stream.
struct Extent {
  Oid leaf = 0;
  Oid file = 0;
  std::uint64_t pages = 0;
  std::uint64_t pages_per_range = 1;

  [[nodiscard]] std::uint64_t ranges() const {
    return (pages + pages_per_range - 1) / pages_per_range;
  }
};

// None if the leaf is gone.
[[nodiscard]] std::optional<Extent> measure(Connection& connection, Oid leaf,
                                            std::size_t rows_per_range);

struct CopyRequest {
  Oid table = 0;
  std::vector<CopyColumn> columns;
  // The publication whose row filter for the table applies, or 0.
  Oid filtered_by = 0;
  // An exported snapshot to read from, or empty.
  std::string snapshot;
  Version version;
  std::size_t max_row_size = 0;
};

// The SQL condition that the request's rows meet.
[[nodiscard]] std::string row_filter(Connection& connection, const CopyRequest& request);

// The most memory that a range's rows should take at once.
constexpr std::size_t kBatchBytes = std::size_t{24} << 20;

struct RangeSink {
  // Where to add the next few rows; null if there is no room until `store` is called.
  std::function<RowBatch*()> room;
  // Gets a position above all that was read.
  std::function<void(Lsn)> store;
};

// Reads range `index` of the extent, spooling what the sink has no room for, and only then has it
// stored. So a slow `store` holds no lock, and gets no row that a crash could erase. Returns false,
// having stored nothing, if the leaf was rewritten or dropped.
[[nodiscard]] bool copy_range(Connection& connection, const CopyRequest& request,
                              const Extent& extent, std::uint64_t index, SpoolSpace& spool_space,
                              const RangeSink& sink);

// Hands over the range's rows as they come, to a `visit` that is quick and stores nothing. Returns
// false if the leaf was rewritten or dropped.
[[nodiscard]] bool scan_range(Connection& connection, const CopyRequest& request,
                              const Extent& extent, std::uint64_t index,
                              const std::function<void(const RowBatch&)>& visit);

// Opens a transaction that lasts as long as the connection, and names its snapshot.
[[nodiscard]] std::string export_snapshot(Connection& connection);

// Adds a line of COPY's text format as a row. `scratch` is kept for its memory.
void add_copy_line(std::string_view line, Version version, RowBatch& rows, std::string& scratch);

// The message for a row past the size limit.
[[nodiscard]] std::string large_row(std::size_t size, std::size_t limit);

}  // namespace walferry::postgres
