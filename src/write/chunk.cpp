#include "write/chunk.h"

#include "config/config.h"
#include "postgres/client/copy_rows.h"
#include "postgres/client/wire.h"

namespace walferry {

bool Chunk::join(const Chunk& next) {
  if (disk.file || next.disk.file || shown != next.shown || *columns != *next.columns ||
      rows.bytes() + next.rows.bytes() > kMiB) {
    return false;
  }
  for (const Unknown& value : next.unknown)
    unknown.push_back({rows.rows() + value.row, value.column});
  xids.insert(xids.end(), next.xids.begin(), next.xids.end());
  rows.append(next.rows);
  changes += next.changes;
  return true;
}

void Chunk::move_to_disk(const std::shared_ptr<OverflowFile>& file) {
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

void Chunk::read_from_disk() {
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

}  // namespace walferry
