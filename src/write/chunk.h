#pragma once

#include <chrono>
#include <memory>
#include <vector>

#include "base/guarded.h"
#include "base/spool_file.h"
#include "config/config.h"
#include "postgres/client/copy_rows.h"
#include "postgres/client/wire.h"
#include "postgres/replication/pgoutput.h"
#include "write/table_channel.h"

namespace walferry {

// Where chunks keep their rows while a table is held up. It goes with the last of those chunks.
using OverflowFile = Guarded<SpoolFile>;

// A run of one table's changes, all with the same columns. No value in it is hashed yet.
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
  bool in_overlay = false;
  // With a file, `rows` is empty except during a write.
  OnDisk disk;
  // In order. A table with no key needs their transactions (see Cut), and a history their times.
  std::vector<postgres::Commit> commits;

  // Whether the rows can be written as they are.
  [[nodiscard]] bool complete() const { return unknown.empty(); }
  [[nodiscard]] std::size_t row_count() const { return disk.file ? disk.rows : rows.rows(); }
  // Of memory, as counted against the buffer.
  [[nodiscard]] std::size_t bytes() const {
    return sizeof(Chunk) + (disk.file ? 0 : rows.capacity_bytes()) +
           (unknown.capacity() * sizeof(Unknown)) + (commits.capacity() * sizeof commits.front());
  }

  // Adds the changes of the chunk that follows, if both are small and alike. This one's pending ack
  // then stands for them too.
  [[nodiscard]] bool join(const Chunk& next) {
    if (disk.file || next.disk.file || in_overlay != next.in_overlay || *columns != *next.columns ||
        rows.bytes() + next.rows.bytes() > kMiB) {
      return false;
    }
    for (const Unknown& value : next.unknown)
      unknown.push_back({rows.rows() + value.row, value.column});
    xids.insert(xids.end(), next.xids.begin(), next.xids.end());
    commits.insert(commits.end(), next.commits.begin(), next.commits.end());
    rows.append(next.rows);
    changes += next.changes;
    return true;
  }

  // These throw Error, and change nothing, if the disk fails.
  void move_to_disk(const std::shared_ptr<OverflowFile>& file) {
    std::string bytes;
    for (std::size_t row = 0; row < rows.rows(); ++row) {
      postgres::append_number(bytes, rows.version(row).commit);
      postgres::append_number(bytes, rows.version(row).change);
      bytes += rows.deleted(row) ? 'D' : 'R';
      for (std::size_t column = 0; column < rows.width(); ++column) {
        const Cell cell = rows.cell(row, column);
        postgres::append_number(
            bytes, cell ? static_cast<std::uint32_t>(cell->size()) : postgres::kNullLength);
        bytes += cell.value_or("");
      }
    }
    file->with([&](SpoolFile& out) {
      const std::uint64_t offset = out.size();
      out.write(offset, bytes);
      disk = {file, offset, bytes.size(), rows.rows()};
    });
    rows = RowBatch(rows.width());
  }

  void read_from_disk() {
    if (!disk.file) return;
    std::string bytes(disk.bytes, '\0');
    disk.file->with([&](SpoolFile& file) { file.read(disk.offset, bytes); });
    for (postgres::WireReader in(bytes); !in.rest().empty();) {
      const Version version{in.number<std::uint64_t>(), in.number<Lsn>()};
      rows.add_row(version, in.letter() == 'D');
      for (std::size_t column = 0; column < rows.width(); ++column) {
        const auto size = in.number<std::uint32_t>();
        rows.add(size == postgres::kNullLength ? Cell() : Cell(in.bytes(size)));
      }
    }
  }
};

}  // namespace walferry
