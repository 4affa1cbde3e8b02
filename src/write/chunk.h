#pragma once

#include <chrono>
#include <memory>
#include <vector>

#include "base/guarded.h"
#include "base/spool_file.h"
#include "write/table_channel.h"

namespace walferry {

// Where chunks keep their rows while a table is held up. It goes with the last of those chunks.
using OverflowFile = Guarded<SpoolFile>;

// A run of one table's changes, all with the same columns.
struct Chunk {
  // A large value that the stream left out because it did not change. It reads as NULL for now.
  struct Unknown {
    std::size_t row = 0;
    std::size_t column = 0;
  };
  struct OnDisk {
    std::shared_ptr<OverflowFile> file;
    std::uint64_t offset = 0;
    std::size_t bytes = 0;
    std::size_t rows = 0;
  };

  std::shared_ptr<TableChannel> channel;
  // Those of the rows, which DDL may since have made different from the target's.
  std::shared_ptr<const std::vector<ColumnId>> columns;
  RowBatch rows;
  PendingAck ack = 0;
  std::chrono::system_clock::time_point first_commit;
  std::size_t changes = 0;
  std::vector<Unknown> unknown;
  // The transactions of the rows that are not complete.
  std::vector<postgres::Xid> xids;
  // Readers have the rows from the overlay, so there is no hurry to write them.
  bool shown = false;
  // With a file, `rows` is empty except during a write.
  OnDisk disk;

  // Whether the rows can be written as they are.
  [[nodiscard]] bool complete() const { return unknown.empty(); }
  [[nodiscard]] std::size_t row_count() const { return disk.file ? disk.rows : rows.rows(); }
  // Of memory, as counted against the buffer.
  [[nodiscard]] std::size_t bytes() const {
    return sizeof(Chunk) + (disk.file ? 0 : rows.capacity_bytes()) +
           (unknown.capacity() * sizeof(Unknown));
  }

  // Adds the changes of the chunk that follows, if both are small and alike. This one's pending ack
  // then stands for them too.
  [[nodiscard]] bool join(const Chunk& next);
  // These throw Error, and change nothing, if the disk fails.
  void move_to_disk(const std::shared_ptr<OverflowFile>& file);
  void read_from_disk();
};

}  // namespace walferry
