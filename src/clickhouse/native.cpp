#include "clickhouse/native.h"

#include <algorithm>
#include <cstring>
#include <set>
#include <utility>

#include "base/error.h"
#include "clickhouse/binary.h"
#include "clickhouse/names.h"

namespace walferry::clickhouse {
namespace {

// A block's rows stay in the processor's cache while each column is read from them.
constexpr std::size_t kBlockRows = 8192;
constexpr std::size_t kBlockBytes = std::size_t{1} << 20;
constexpr std::size_t kLargeValue = std::size_t{64} << 10;
constexpr std::size_t kSampleKeys = 5;

}  // namespace

NativeBody::NativeBody(std::string statement, std::span<const Delivery> deliveries)
    : deliveries_(deliveries), alterations_(deliveries.size()), buffer_(std::move(statement)) {
  buffer_ += '\n';
}

std::string_view NativeBody::next() {
  while (true) {
    const bool splice_ahead = splices_sent_ < splices_.size();
    const std::size_t stop = splice_ahead ? splices_[splices_sent_].offset : buffer_.size();
    if (sent_ < stop) {
      const std::size_t start = std::exchange(sent_, stop);
      return std::string_view(buffer_).substr(start, stop - start);
    }
    if (splice_ahead) return next_of_splice();
    if (!encode_next_block()) return {};
  }
}

std::string_view NativeBody::next_of_splice() {
  Splice& splice = splices_[splices_sent_];
  std::string_view piece = splice.hex ? splice.text.substr(0, kLargeValue) : splice.text;
  splice.text.remove_prefix(piece.size());
  if (splice.text.empty()) ++splices_sent_;
  if (!splice.hex) return piece;
  scratch_.clear();
  if (!values::parse_hex(piece, scratch_)) {
    fail(Fault::kRejected, "{}: a bytea value is not in hexadecimal", target_->spec().name.text());
  }
  return scratch_;
}

bool NativeBody::encode_next_block() {
  for (; delivery_ < deliveries_.size() && end_ == deliveries_[delivery_].rows->rows();
       ++delivery_) {
    end_ = 0;
  }
  if (delivery_ == deliveries_.size()) return false;
  target_ = &TableTarget::of(*deliveries_[delivery_].target);
  rows_ = deliveries_[delivery_].rows;
  begin_ = end_;
  end_ = block_end();

  buffer_.clear();
  splices_.clear();
  sent_ = 0;
  splices_sent_ = 0;
  const TableSpec& spec = target_->spec();
  put_length(buffer_, spec.columns.size() + (spec.record_source ? 3 : 2));
  put_length(buffer_, end_ - begin_);
  for (std::size_t column = 0; column < spec.columns.size(); ++column) {
    const StoredType& type = target_->codecs()[column].type();
    put_heading(spec.columns[column].name, type.plain().text());
    if (type.array) {
      put_arrays(column);
    } else {
      put_scalars(column);
    }
  }
  put_bookkeeping();
  return true;
}

std::size_t NativeBody::block_end() const {
  // A NULL takes as much room as a value of a fixed width.
  const auto bytes_before = [this](std::size_t row) {
    return rows_->text_bytes_before(row) + (row * rows_->width() * sizeof(std::int64_t));
  };
  const std::size_t limit = bytes_before(begin_) + kBlockBytes;
  std::size_t end = std::min(begin_ + kBlockRows, rows_->rows());
  while (end > begin_ + 1 && bytes_before(end) > limit) end = begin_ + ((end - begin_) / 2);
  return end;
}

void NativeBody::put_heading(std::string_view name, std::string_view type) {
  put_string(buffer_, name);
  put_string(buffer_, type);
}

void NativeBody::put_scalars(std::size_t column) {
  const Codec& codec = target_->codecs()[column];
  const std::size_t width = codec.type().width();
  const std::size_t null_map = buffer_.size();
  const std::size_t values = null_map + (codec.type().nullable ? end_ - begin_ : 0);
  buffer_.resize(values + ((end_ - begin_) * width));
  const auto record = [&](std::size_t row, Encoded encoded) {
    if (encoded.null) buffer_[null_map + row - begin_] = 1;
    if (encoded.loss != Loss::kNone) note(encoded.loss, row, column);
  };
  if (width != 0) {
    encode_fixed_column(codec, *rows_, column, begin_, end_, &buffer_[values], record);
    return;
  }
  for (std::size_t row = begin_; row < end_; ++row) {
    if (!codec.decodes_hex()) row = put_short_texts(column, row);
    if (row == end_) break;
    record(row, put_text(codec, text_at(codec, *rows_, row, column, scratch_)));
  }
}

// Most strings are their text after one byte of length. Gives the first row that is not.
std::size_t NativeBody::put_short_texts(std::size_t column, std::size_t row) {
  constexpr std::size_t kLongest = 127;
  short_texts_.clear();
  for (; row < end_ && !rows_->number(row, column); ++row) {
    const Cell cell = rows_->cell(row, column);
    if (!cell || cell->size() > kLongest) break;
    char* out = short_texts_.extend(1 + cell->size());
    *out = static_cast<char>(cell->size());
    std::ranges::copy(*cell, out + 1);
  }
  buffer_ += short_texts_.view();
  return row;
}

Encoded NativeBody::put_text(const Codec& codec, Cell cell) {
  if (!cell || cell->size() < kLargeValue) return encode_cell(codec, cell, buffer_);
  std::string_view text = *cell;
  const bool hex = codec.decodes_hex();
  if (hex) text.remove_prefix(2);
  put_length(buffer_, hex ? text.size() / 2 : text.size());
  splices_.push_back({buffer_.size(), text, hex});
  return {};
}

// Where each array ends, then which elements are NULL, then the elements.
void NativeBody::put_arrays(std::size_t column) {
  const Codec& codec = target_->codecs()[column];
  std::string null_map;
  scratch_.clear();
  for (std::size_t row = begin_; row < end_; ++row) {
    Loss loss = split_cell(splitter_, rows_->cell(row, column));
    for (const Cell element : splitter_.elements()) {
      const Encoded encoded = encode_cell(codec, element, scratch_);
      null_map += static_cast<char>(encoded.null);
      if (loss == Loss::kNone) loss = encoded.loss;
    }
    put_raw(buffer_, std::uint64_t{null_map.size()});
    if (loss != Loss::kNone) note(loss, row, column);
  }
  if (codec.type().nullable) buffer_ += null_map;
  buffer_ += scratch_;
}

void NativeBody::put_bookkeeping() {
  if (const auto& source = target_->spec().record_source) {
    put_heading(kRecordSource, "String");
    for (std::size_t row = begin_; row < end_; ++row) put_string(buffer_, *source);
  }
  put_heading(kVersion, "UInt128");
  std::size_t at = buffer_.size();
  buffer_.resize(at + ((end_ - begin_) * sizeof(Version)));
  for (std::size_t row = begin_; row < end_; ++row, at += sizeof(Version)) {
    const std::array halves{rows_->version(row).change, rows_->version(row).commit};
    std::memcpy(&buffer_[at], halves.data(), sizeof halves);
  }
  put_heading(kIsDeleted, "UInt8");
  at = buffer_.size();
  buffer_.resize(at + end_ - begin_);
  for (std::size_t row = begin_; row < end_; ++row, ++at) {
    if (rows_->deleted(row)) buffer_[at] = 1;
  }
}

void NativeBody::note(Loss loss, std::size_t row, std::size_t column) {
  const TableSpec& spec = target_->spec();
  const bool in_key = std::ranges::count(spec.key, column) != 0;
  if (!in_key && rows_->deleted(row)) return;

  const std::string& name = spec.columns[column].name;
  const StoredType& type = target_->codecs()[column].type();
  std::string rule = describe_loss(loss, type);
  if (in_key) {
    fail(Fault::kRejected,
         "{}: the key {} cannot be stored exactly in column \"{}\" of type {}, and two rows could "
         "become one; set column_types = {{ \"{}\" = \"String\" }} for this table",
         spec.name.text(), describe_key(spec, *rows_, row), name, type.text(), name);
  }
  std::vector<Alteration>& all = alterations_[delivery_];
  auto found = std::ranges::find_if(
      all, [&](const Alteration& other) { return other.column == name && other.rule == rule; });
  if (found == all.end()) found = all.insert(found, {.column = name, .rule = std::move(rule)});
  ++found->count;
  if (found->keys.size() < kSampleKeys) found->keys.push_back(describe_key(spec, *rows_, row));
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
