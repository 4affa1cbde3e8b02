#include "clickhouse/encoding/target.h"

#include "clickhouse/encoding/native_block.h"

namespace walferry::clickhouse {

void TableTarget::pack(const RowBatch& rows, PackedRows& packed) const {
  BlockEncoder().pack(*this, rows, packed);
}

}  // namespace walferry::clickhouse
