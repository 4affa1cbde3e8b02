#pragma once

#include <memory>
#include <vector>

#include "base/guarded.h"
#include "destination/destination.h"
#include "write/chunk.h"

namespace walferry {

// One channel's part of a write.
struct ChannelBatch {
  std::unique_ptr<TableChannel::Pass> pass;
  std::vector<Chunk> chunks;
};

// The destination's last error, or empty while it answers.
using DestinationHealth = Guarded<std::string>;

// Writes, and keeps `health` up to date.
void write_rows(Destination& destination, std::span<Delivery> deliveries,
                DestinationHealth& health);

// Brings the chunks into their targets' present shape and writes them, in one request unless
// values must be read from the source. Returns how many rows that made.
std::size_t ship(const std::vector<ChannelBatch>& parts, Destination& destination,
                 DestinationHealth& health);

// Shows readers the chunks' rows, which must be complete.
void write_overlay(const std::vector<ChannelBatch>& parts, Destination& destination);

[[nodiscard]] bool has_columns_of(const Chunk& chunk, const TableSpec& spec);
// The rows under the spec's columns. One that was added since gets its backfill.
[[nodiscard]] RowBatch reshape(const RowBatch& rows, const std::vector<ColumnId>& columns,
                               const TableSpec& spec);

}  // namespace walferry
