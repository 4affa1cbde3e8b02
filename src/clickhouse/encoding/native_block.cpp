#include "clickhouse/encoding/native_block.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "clickhouse/encoding/binary.h"

namespace walferry::clickhouse {
namespace {

// A block's rows stay in the processor's cache while each column is read from them.
constexpr std::size_t kBlockRows = 8192;
constexpr std::size_t kBlockBytes = std::size_t{1} << 20;
constexpr std::size_t kLargeValue = std::size_t{64} << 10;

}  // namespace

void put_block_size(std::string& out, const TableSpec& spec, std::size_t rows) {
  put_length(out, spec.columns.size() + (spec.record_source ? 3 : 2));
  put_length(out, rows);
}

std::size_t BlockEncoder::encode(const TableTarget& target, const RowBatch& rows, std::size_t begin,
                                 std::vector<Alteration>& alterations) {
  target_ = &target;
  rows_ = &rows;
  alterations_ = &alterations;
  begin_ = begin;
  end_ = block_end();

  clear();
  put_block_size(buffer_, target.spec(), end_ - begin_);
  for (std::size_t column = 0; column < rows.width(); ++column) {
    std::uint64_t elements = 0;
    put_heading(column);
    put_column(column, elements);
  }
  return end_;
}

void BlockEncoder::pack(const TableTarget& target, const RowBatch& rows, PackedRows& packed) {
  if (rows.empty()) return;
  target_ = &target;
  rows_ = &rows;
  alterations_ = &packed.alterations;
  begin_ = 0;
  end_ = rows.rows();

  packed.elements.resize(rows.width());
  for (std::size_t column = 0; column < rows.width(); ++column) {
    clear();
    if (packed.rows == 0) put_heading(column);
    const Sections sections = put_column(column, packed.elements[column]);
    const std::size_t start = packed.bytes.size();
    for (std::string_view piece = next(); !piece.empty(); piece = next())
      packed.bytes.append(piece);
    packed.section_ends.insert(
        packed.section_ends.end(),
        {start + sections.null_map, start + sections.values, packed.bytes.size()});
  }
  packed.version = rows.version(0);
  packed.rows += rows.rows();
}

std::string_view BlockEncoder::next() {
  const bool splice_ahead = splices_sent_ < splices_.size();
  const std::size_t stop = splice_ahead ? splices_[splices_sent_].offset : buffer_.size();
  if (sent_ == stop && splice_ahead) return next_of_splice();
  const std::size_t start = std::exchange(sent_, stop);
  return std::string_view(buffer_).substr(start, stop - start);
}

std::string_view BlockEncoder::next_of_splice() {
  Splice& splice = splices_[splices_sent_];
  std::string_view piece = splice.hex ? splice.text.substr(0, kLargeValue) : splice.text;
  splice.text.remove_prefix(piece.size());
  if (splice.text.empty()) ++splices_sent_;
  if (!splice.hex) return piece;
  scratch_.clear();
  if (!values::parse_hex(piece, scratch_)) {
    throw Error(Fault::kRejected,
                target_->spec().name.text() + ": a bytea value is not in hexadecimal")
        .as_final();
  }
  return scratch_;
}

std::size_t BlockEncoder::block_end() const {
  // A NULL takes as much room as a value of a fixed width.
  const auto bytes_before = [this](std::size_t row) {
    return rows_->text_bytes_before(row) + (row * rows_->width() * sizeof(std::int64_t));
  };
  const std::size_t limit = bytes_before(begin_) + kBlockBytes;
  std::size_t end = std::min(begin_ + kBlockRows, rows_->rows());
  while (end > begin_ + 1 && bytes_before(end) > limit) end = begin_ + ((end - begin_) / 2);
  return end;
}

void BlockEncoder::clear() {
  buffer_.clear();
  splices_.clear();
  sent_ = 0;
  splices_sent_ = 0;
}

void BlockEncoder::put_heading(std::size_t column) {
  put_string(buffer_, target_->spec().columns[column].name);
  put_string(buffer_, target_->codecs()[column].type().plain().text());
}

BlockEncoder::Sections BlockEncoder::put_column(std::size_t column, std::uint64_t& elements) {
  return target_->codecs()[column].type().array ? put_arrays(column, elements)
                                                : put_scalars(column);
}

BlockEncoder::Sections BlockEncoder::put_scalars(std::size_t column) {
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
    return {null_map, values};
  }
  for (std::size_t row = begin_; row < end_; ++row) {
    if (!codec.decodes_hex()) row = put_short_texts(column, row);
    if (row == end_) break;
    record(row, put_text(codec, text_at(codec, *rows_, row, column, scratch_)));
  }
  return {null_map, values};
}

// Most strings are their text after one byte of length. Gives the first row that is not.
std::size_t BlockEncoder::put_short_texts(std::size_t column, std::size_t row) {
  constexpr std::size_t kLongest = 127;
  char* const start = short_texts_.spare((end_ - row) * (1 + kLongest));
  char* out = start;
  for (; row < end_ && !rows_->number(row, column); ++row) {
    const Cell cell = rows_->cell(row, column);
    if (!cell || cell->size() > kLongest) break;
    *out = static_cast<char>(cell->size());
    out = std::copy(cell->begin(), cell->end(), out + 1);
  }
  buffer_.append(start, out);
  return row;
}

Encoded BlockEncoder::put_text(const Codec& codec, Cell cell) {
  if (!cell || cell->size() < kLargeValue) return encode_cell(codec, cell, buffer_);
  std::string_view text = *cell;
  const bool hex = codec.decodes_hex();
  if (hex) text.remove_prefix(2);
  put_length(buffer_, hex ? text.size() / 2 : text.size());
  splices_.push_back({buffer_.size(), text, hex});
  return {};
}

// Where each array ends, then which elements are NULL, then the elements.
BlockEncoder::Sections BlockEncoder::put_arrays(std::size_t column, std::uint64_t& elements) {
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
    put_raw(buffer_, std::uint64_t{elements + null_map.size()});
    if (loss != Loss::kNone) note(loss, row, column);
  }
  elements += null_map.size();
  Sections sections{.null_map = buffer_.size()};
  if (codec.type().nullable) buffer_ += null_map;
  sections.values = buffer_.size();
  buffer_ += scratch_;
  return sections;
}

void BlockEncoder::note(Loss loss, std::size_t row, std::size_t column) {
  const TableSpec& spec = target_->spec();
  const bool in_key = std::ranges::count(spec.key, column) != 0;
  if (!in_key && rows_->deleted(row)) return;

  const std::string& name = spec.columns[column].name;
  const StoredType& type = target_->codecs()[column].type();
  if (in_key) {
    const std::string message = fmt::format(
        "{}: the key {} cannot be stored exactly in column \"{}\" of type {}, and two rows could "
        "become one; set column_types = {{ \"{}\" = \"String\" }} for this table",
        spec.name.text(), describe_key(spec, *rows_, row), name, type.text(), name);
    throw Error(Fault::kRejected, message).as_final();
  }
  count_alteration(*alterations_, describe_loss(loss, type), spec, *rows_, row, column);
}

}  // namespace walferry::clickhouse
