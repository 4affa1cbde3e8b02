#include "clickhouse/native.h"

#include <array>
#include <cstring>
#include <set>
#include <utility>

#include "clickhouse/binary.h"
#include "clickhouse/names.h"

namespace walferry::clickhouse {
namespace {

// `version` and `deleted` take a row's place in the block.
template <typename VersionOf, typename Deleted>
void put_own_columns(const TableSpec& spec, std::size_t rows, const VersionOf& version,
                     const Deleted& deleted, std::string& out) {
  const auto put_heading = [&](std::string_view name, std::string_view type) {
    put_string(out, name);
    put_string(out, type);
  };
  const auto put_zeros = [&](std::size_t count) {
    out.resize(out.size() + count);
    return out.data() + out.size() - count;
  };
  if (spec.record_source) {
    put_heading(kRecordSource, "String");
    for (std::size_t row = 0; row < rows; ++row) put_string(out, *spec.record_source);
  }
  put_heading(kVersion, "UInt128");
  char* const versions = put_zeros(rows * sizeof(Version));
  for (std::size_t row = 0; row < rows; ++row) {
    const std::array halves{version(row).change, version(row).commit};
    std::memcpy(versions + (row * sizeof halves), halves.data(), sizeof halves);
  }
  put_heading(kIsDeleted, "UInt8");
  char* const flags = put_zeros(rows);
  for (std::size_t row = 0; row < rows; ++row) {
    if (deleted(row)) flags[row] = 1;
  }
}

}  // namespace

NativeBody::NativeBody(std::string statement, std::span<const Delivery> deliveries)
    : deliveries_(deliveries), tail_(std::move(statement) + '\n') {
  for (const Delivery& delivery : deliveries) {
    std::vector<Alteration>& found = alterations_.emplace_back();
    if (delivery.packed != nullptr) found = delivery.packed->alterations;
  }
}

std::string_view NativeBody::next() {
  if (tail_sent_ && !begin_next_block()) return {};
  if (!packed_.empty()) return std::exchange(packed_, {});
  const std::string_view piece = encoder_.next();
  tail_sent_ = piece.empty();
  return tail_sent_ ? tail_ : piece;
}

bool NativeBody::begin_next_block() {
  tail_.clear();
  for (; delivery_ < deliveries_.size(); ++delivery_, packed_block_ = row_ = 0) {
    const Delivery& delivery = deliveries_[delivery_];
    if (delivery.packed != nullptr && packed_block_ < delivery.packed->blocks.size()) {
      begin_packed_block(delivery);
      return true;
    }
    if (row_ < delivery.rows->rows()) {
      begin_encoded_block(delivery);
      return true;
    }
  }
  return false;
}

void NativeBody::begin_packed_block(const Delivery& delivery) {
  const PackedRows& packed = *delivery.packed;
  const std::size_t start = packed_block_ == 0 ? 0 : packed.blocks[packed_block_ - 1].end;
  const PackedRows::Block block = packed.blocks[packed_block_++];
  packed_ = packed.bytes.view().substr(start, block.end - start);
  tail_sent_ = false;
  put_own_columns(
      delivery.target->spec(), block.rows,
      [version = packed.version](std::size_t) { return version; },
      [](std::size_t) { return false; }, tail_);
}

void NativeBody::begin_encoded_block(const Delivery& delivery) {
  const RowBatch& rows = *delivery.rows;
  const std::size_t begin = row_;
  row_ = encoder_.encode(TableTarget::of(*delivery.target), rows, begin, alterations_[delivery_]);
  put_own_columns(
      delivery.target->spec(), row_ - begin,
      [&](std::size_t row) { return rows.version(begin + row); },
      [&](std::size_t row) { return rows.deleted(begin + row); }, tail_);
}

std::vector<std::string> inserted_columns(std::span<const Delivery> deliveries) {
  std::vector<std::string> names;
  std::set<std::string_view> seen;
  for (const Delivery& delivery : deliveries) {
    for (const Column& column : delivery.target->spec().columns) {
      if (seen.insert(column.name).second) names.push_back(column.name);
    }
  }
  if (deliveries.front().target->spec().record_source) names.emplace_back(kRecordSource);
  names.emplace_back(kVersion);
  names.emplace_back(kIsDeleted);
  return names;
}

}  // namespace walferry::clickhouse
