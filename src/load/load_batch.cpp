#include "load/load_batch.h"

#include "postgres/table/copy.h"
#include "write/table_channel.h"

namespace walferry {
namespace {

// Small enough to stay in the processor's cache.
constexpr std::size_t kChunkBytes = std::size_t{512} << 10;

}  // namespace

LoadBatch::LoadBatch(TargetPtr target)
    : target_(std::move(target)), rows_(target_->spec().columns.size()) {}

RowBatch* LoadBatch::room() {
  if (packing_ && rows_.bytes() >= kChunkBytes) pack();
  return packed_.bytes.size() + rows_.bytes() < postgres::kBatchBytes ? &rows_ : nullptr;
}

void LoadBatch::pack() {
  if (!target_->packs()) rows_.reserve(postgres::kBatchBytes);
  // A very large row is not worth holding twice.
  packing_ = target_->packs() && rows_.bytes() < 4 * kChunkBytes;
  if (!packing_) return;
  packed_.bytes.reserve(postgres::kBatchBytes + kChunkBytes);
  if (has_escapes_) count_escapes(target_->spec(), rows_, packed_.alterations);
  target_->pack(rows_, packed_);
  rows_.clear();
}

Delivery LoadBatch::delivery() {
  if (packing_ && packed_.rows > 0) pack();
  return {.target = target_.get(), .rows = &rows_, .packed = &packed_};
}

std::size_t LoadBatch::rows() const {
  return packed_.rows + rows_.rows();
}

void LoadBatch::clear() {
  // Some ranges' large rows and other ranges' packed ones would add up to twice the limit.
  if (!packing_ && target_->packs()) {
    packed_ = {};
    rows_ = RowBatch(rows_.width());
    packing_ = true;
    return;
  }
  packed_.clear();
  rows_.clear();
}

}  // namespace walferry
