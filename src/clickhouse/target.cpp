#include "clickhouse/target.h"

#include "clickhouse/native_block.h"

namespace walferry::clickhouse {

void TableTarget::pack(const RowBatch& rows, PackedRows& packed) const {
  BlockEncoder encoder;
  for (std::size_t begin = 0; begin < rows.rows();) {
    packed.version = rows.version(begin);
    const std::size_t end = encoder.encode(*this, rows, begin, packed.alterations);
    for (std::string_view piece = encoder.next(); !piece.empty(); piece = encoder.next()) {
      packed.bytes.append(piece);
    }
    packed.blocks.push_back({packed.bytes.size(), end - begin});
    begin = end;
  }
}

TargetPtr TableTarget::as_made_empty() const {
  auto copy = std::make_shared<TableTarget>(*this);
  copy->made_empty_ = true;
  return copy;
}

}  // namespace walferry::clickhouse
