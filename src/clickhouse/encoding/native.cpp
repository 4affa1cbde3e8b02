#include "clickhouse/encoding/native.h"

#include <array>
#include <cstring>
#include <set>
#include <utility>

#include "clickhouse/encoding/binary.h"
#include "clickhouse/names.h"

namespace walferry::clickhouse {
namespace {

// For the rows from `begin` up to `end`.
void put_own_columns(const TableSpec& spec, const RowBatch& rows, std::size_t begin,
                     std::size_t end, std::string& out) {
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
    for (std::size_t row = begin; row < end; ++row) put_string(out, *spec.record_source);
  }
  put_heading(kVersion, "UInt128");
  char* const versions = put_zeros((end - begin) * sizeof(Version));
  for (std::size_t row = begin; row < end; ++row) {
    const std::array halves{rows.version(row).change, rows.version(row).commit};
    std::memcpy(versions + ((row - begin) * sizeof halves), halves.data(), sizeof halves);
  }
  put_heading(kIsDeleted, "UInt8");
  char* const flags = put_zeros(end - begin);
  for (std::size_t row = begin; row < end; ++row) {
    if (rows.deleted(row)) flags[row - begin] = 1;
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
  do {
    const std::string_view piece = packed_ ? packed_->next() : encoder_.next();
    if (!piece.empty()) return piece;
    if (!std::exchange(tail_sent_, true)) return tail_;
  } while (begin_next_block());
  return {};
}

bool NativeBody::begin_next_block() {
  packed_.reset();
  for (; delivery_ < deliveries_.size(); ++delivery_, row_ = 0, packed_sent_ = false) {
    const Delivery& delivery = deliveries_[delivery_];
    if (!std::exchange(packed_sent_, true) && delivery.packed != nullptr &&
        delivery.packed->rows > 0) {
      packed_.emplace(delivery.target->spec(), *delivery.packed);
      return true;
    }
    if (row_ < delivery.rows->rows()) {
      begin_encoded_block(delivery);
      return true;
    }
  }
  return false;
}

void NativeBody::begin_encoded_block(const Delivery& delivery) {
  const std::size_t begin = row_;
  row_ = encoder_.encode(TableTarget::of(*delivery.target), *delivery.rows, begin,
                         alterations_[delivery_]);
  tail_.clear();
  tail_sent_ = false;
  put_own_columns(delivery.target->spec(), *delivery.rows, begin, row_, tail_);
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
