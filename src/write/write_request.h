#pragma once

#include <functional>
#include <memory>
#include <span>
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

// Whether the destination has answered, and the error says nothing of its other tables.
[[nodiscard]] inline bool concerns_one_table(const Error& error) {
  return error.fault() == Fault::kRejected || error.is_premature();
}

// Writes, and keeps `health` up to date.
void write_rows(Destination& destination, std::span<Delivery> deliveries,
                DestinationHealth& health);

// Brings the chunks into their targets' present shape and writes them, in one request unless
// values must be read from the source. Returns how many rows that made.
std::size_t ship(const std::vector<ChannelBatch>& parts, Destination& destination,
                 DestinationHealth& health);

// The chunks' rows must be complete.
void write_overlay(const std::vector<ChannelBatch>& parts, Destination& destination);

// Gives `out` the rows of one channel's chunks, in batches of bounded size and the target's shape,
// with what the stream did not say filled in. The chunks are in order, and all earlier ones are
// stored.
//
// A large value that an update left out comes from the first of these that has it:
//
// 1. An earlier change to the row among these chunks.
// 2. The source. That read can be newer than the change, but then a later change is on its way and
//    will outrank this one, so the last change of every key is exact.
// 3. The row's previous version in the copy, once the source no longer has the row under that key.
//
// A history needs every change to be exact, so there the previous version comes before the source.
void complete_rows(std::span<const Chunk> chunks, const Target& target, Destination& destination,
                   const std::function<void(RowBatch)>& out);

[[nodiscard]] bool has_columns_of(const Chunk& chunk, const TableSpec& spec);
// The rows under the spec's columns. One that was added since gets its backfill. `hashed` is for
// rows that come from the stream.
[[nodiscard]] RowBatch reshape(const RowBatch& rows, const std::vector<ColumnId>& columns,
                               const TableSpec& spec, const HashedColumns& hashed = {});

}  // namespace walferry
