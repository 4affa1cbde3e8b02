#include "clickhouse/encoding/target.h"

#include "clickhouse/encoding/native_block.h"

namespace walferry::clickhouse {

void TableTarget::pack(const RowBatch& rows, PackedRows& packed) const {
  BlockEncoder().pack(*this, rows, packed);
}

TargetPtr TableTarget::as_made_empty() const {
  auto copy = std::make_shared<TableTarget>(*this);
  copy->made_empty_ = true;
  return copy;
}

std::shared_ptr<const TableTarget> TableTarget::as_half_exposed() const {
  auto copy = std::make_shared<TableTarget>(*this);
  copy->half_exposed_ = true;
  return copy;
}

}  // namespace walferry::clickhouse
