#include "clickhouse/encoding/native.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <deque>
#include <set>
#include <utility>

#include "base/each_of.h"
#include "base/error.h"
#include "clickhouse/client/sql.h"
#include "clickhouse/ddl/design.h"
#include "clickhouse/encoding/binary.h"
#include "clickhouse/encoding/collection.h"
#include "clickhouse/encoding/exact_entries.h"
#include "clickhouse/history/names.h"
#include "model/forms.h"

namespace walferry::clickhouse {
namespace {

// A block's rows stay in the processor's cache while each column is read from them.
constexpr std::size_t kBlockRows = 8192;
constexpr std::size_t kBlockBytes = std::size_t{1} << 20;
constexpr std::size_t kLargeValue = std::size_t{64} << 10;
// Of a column in PackedRows: where its arrays end, its maps' keys, its null map, and its values.
// The first of them all starts with the column's heading. The columns are followed by the parts of
// ExactEntries.
constexpr std::size_t kSectionsPerColumn = 4;
constexpr std::size_t kExactSections = 3;

void put_block_size(std::string& out, const TableSpec& spec, std::size_t rows, bool with_exact) {
  put_length(out, spec.columns.size() + (spec.record_source || spec.history != 0 ? 3 : 2) +
                      (with_exact ? 1 : 0));
  put_length(out, rows);
}

void put_name_and_type(std::string& out, std::string_view name, std::string_view type) {
  put_string(out, name);
  put_string(out, type);
}

// For the rows from `begin` up to `end`.
void put_own_columns(const Delivery& delivery, std::size_t begin, std::size_t end,
                     std::string& out) {
  const TableSpec& spec = delivery.target->spec();
  const RowBatch& rows = *delivery.rows;
  const auto put_zeros = [&](std::size_t count) {
    out.resize(out.size() + count);
    return out.data() + out.size() - count;
  };
  if (spec.record_source) {
    put_name_and_type(out, kRecordSource, "String");
    for (std::size_t row = begin; row < end; ++row) put_string(out, *spec.record_source);
  }
  if (spec.history != 0) {
    put_name_and_type(out, kValidFrom, history::kMomentType);
    for (std::size_t row = begin; row < end; ++row)
      put_raw(out, delivery.time_of(rows.version(row)));
  }
  put_name_and_type(out, kVersion, "UInt128");
  char* const versions = put_zeros((end - begin) * sizeof(Version));
  for (std::size_t row = begin; row < end; ++row) {
    const std::array halves{rows.version(row).change, rows.version(row).commit};
    std::memcpy(versions + ((row - begin) * sizeof halves), halves.data(), sizeof halves);
  }
  put_name_and_type(out, kIsDeleted, "UInt8");
  char* const flags = put_zeros(end - begin);
  for (std::size_t row = begin; row < end; ++row) {
    if (rows.deleted(row)) flags[row - begin] = 1;
  }
}

// Encodes the start of a block in the Native format: its size and the source's columns. Large
// values are read from where they lie, so it needs a few megabytes, and room for the largest array.
class BlockEncoder {
 public:
  // Takes rows from `begin` on, and gives the first that it has left. Adds to `alterations`. Throws
  // a final kRejected for a key that cannot be stored exactly.
  [[nodiscard]] std::size_t encode(const TableTarget& target, const RowBatch& rows,
                                   std::size_t begin, std::vector<Alteration>& alterations) {
    target_ = &target;
    rows_ = &rows;
    alterations_ = &alterations;
    begin_ = begin;
    end_ = block_end();
    first_row_ = 0;
    loading_ = false;

    clear();
    for (std::size_t column = 0; column < rows.width(); ++column) {
      std::uint64_t elements = 0;
      put_heading(column);
      put_column(column, elements);
    }
    put_block_size(size_, target.spec(), end_ - begin_, !exact_.empty());
    if (!exact_.empty()) {
      const ExactEntries::Parts parts = exact_.take();
      put_name_and_type(buffer_, kExactColumn, kExactType);
      ExactEntries::put_ends(parts.rows, end_ - begin_, buffer_);
      buffer_.append(parts.keys).append(parts.values);
    }
    return end_;
  }

  // The next piece of what was encoded; empty at the end. It lasts until the next call.
  [[nodiscard]] std::string_view next() {
    if (!std::exchange(size_sent_, true) && !size_.empty()) return size_;
    const bool splice_ahead = splices_sent_ < splices_.size();
    const std::size_t stop = splice_ahead ? splices_[splices_sent_].offset : buffer_.size();
    if (sent_ == stop && splice_ahead) return next_of_splice();
    const std::size_t start = std::exchange(sent_, stop);
    return std::string_view(buffer_).substr(start, stop - start);
  }

  // Adds all the rows to `packed`. Throws as `encode` does.
  void pack(const TableTarget& target, const RowBatch& rows, PackedRows& packed) {
    if (rows.empty()) return;
    target_ = &target;
    rows_ = &rows;
    alterations_ = &packed.alterations;
    begin_ = 0;
    end_ = rows.rows();
    first_row_ = packed.rows;
    loading_ = true;

    packed.elements.resize(rows.width());
    for (std::size_t column = 0; column < rows.width(); ++column) {
      clear();
      if (packed.rows == 0) put_heading(column);
      const Sections sections = put_column(column, packed.elements[column]);
      const std::size_t start = packed.bytes.size();
      for (std::string_view piece = next(); !piece.empty(); piece = next())
        packed.bytes.append(piece);
      packed.section_ends.insert(packed.section_ends.end(),
                                 {start + sections.keys, start + sections.null_map,
                                  start + sections.values, packed.bytes.size()});
    }
    const ExactEntries::Parts exact = exact_.take();
    for (const std::string* part : {&exact.rows, &exact.keys, &exact.values}) {
      packed.bytes.append(*part);
      packed.section_ends.push_back(packed.bytes.size());
    }
    packed.version = rows.version(0);
    packed.rows += rows.rows();
  }

 private:
  // Where a column's later sections start in the buffer.
  struct Sections {
    std::size_t keys = 0;
    std::size_t null_map = 0;
    std::size_t values = 0;
  };

  // A large value that belongs at `offset` in the buffer.
  struct Splice {
    std::size_t offset = 0;
    std::string_view text;
    bool hex = false;
  };

  [[nodiscard]] std::size_t block_end() const {
    // A NULL takes as much room as a value of a fixed width.
    const auto bytes_before = [this](std::size_t row) {
      return rows_->text_bytes_before(row) + (row * rows_->width() * sizeof(std::int64_t));
    };
    const std::size_t limit = bytes_before(begin_) + kBlockBytes;
    std::size_t end = std::min(begin_ + kBlockRows, rows_->rows());
    while (end > begin_ + 1 && bytes_before(end) > limit) end = begin_ + ((end - begin_) / 2);
    return end;
  }

  void clear() {
    size_.clear();
    size_sent_ = false;
    buffer_.clear();
    splices_.clear();
    sent_ = 0;
    splices_sent_ = 0;
  }

  void put_heading(std::size_t column) {
    const StoredType& type = target_->codecs()[column].type();
    put_name_and_type(buffer_, target_->spec().columns[column].name, type.plain().text());
    // This says that its values come as text.
    if (type.family == Family::kJson) put_raw(buffer_, std::uint64_t{1});
  }

  // `elements` counts those of the column's arrays in the block.
  Sections put_column(std::size_t column, std::uint64_t& elements) {
    return target_->codecs()[column].type().array ? put_arrays(column, elements)
                                                  : put_scalars(column);
  }

  [[nodiscard]] Sections put_scalars(std::size_t column) {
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
      return {null_map, null_map, values};
    }
    for (std::size_t row = begin_; row < end_; ++row) {
      if (codec.copies_text()) row = put_short_texts(column, row, codec.trims());
      if (row == end_) break;
      record(row, put_text(codec, text_at(codec, *rows_, row, column, scratch_)));
    }
    return {null_map, null_map, values};
  }

  // Where each array ends, then any keys, then which elements are NULL, then the elements.
  [[nodiscard]] Sections put_arrays(std::size_t column, std::uint64_t& elements) {
    const Codec& codec = target_->codecs()[column];
    std::string keys;
    std::string null_map;
    scratch_.clear();
    for (std::size_t row = begin_; row < end_; ++row) {
      Loss loss = collection_.split(codec, rows_->cell(row, column));
      for (std::size_t at = 0; at < collection_.size(); ++at) {
        if (codec.type().map) put_string(keys, collection_.key(at));
        const Encoded encoded = encode_cell(codec, collection_.value(at), scratch_);
        null_map += static_cast<char>(encoded.null);
        if (loss == Loss::kNone || encoded.loss == Loss::kUnknownLabel) loss = encoded.loss;
      }
      put_raw(buffer_, std::uint64_t{elements + null_map.size()});
      if (loss != Loss::kNone) note(loss, row, column);
    }
    elements += null_map.size();
    Sections sections{.keys = buffer_.size(), .null_map = buffer_.size() + keys.size()};
    buffer_ += keys;
    if (codec.type().nullable) buffer_ += null_map;
    sections.values = buffer_.size();
    buffer_ += scratch_;
    return sections;
  }

  // Most strings are their text after one byte of length. Gives the first row that is not.
  [[nodiscard]] std::size_t put_short_texts(std::size_t column, std::size_t row, bool trims) {
    constexpr std::size_t kLongest = 127;
    char* const start = short_texts_.spare((end_ - row) * (1 + kLongest));
    char* out = start;
    for (; row < end_ && !rows_->number(row, column); ++row) {
      Cell cell = rows_->cell(row, column);
      if (cell && trims) cell = values::without_padding(*cell);
      if (!cell || cell->size() > kLongest) break;
      *out = static_cast<char>(cell->size());
      out = std::copy(cell->begin(), cell->end(), out + 1);
    }
    buffer_.append(start, out);
    return row;
  }

  [[nodiscard]] Encoded put_text(const Codec& codec, Cell cell) {
    const bool hex = codec.decodes_hex();
    const bool as_it_lies = hex || (codec.copies_text() && !codec.trims());
    if (!cell || cell->size() < kLargeValue || !as_it_lies)
      return encode_cell(codec, cell, buffer_);
    std::string_view text = *cell;
    if (hex) text.remove_prefix(2);
    put_length(buffer_, hex ? text.size() / 2 : text.size());
    splices_.push_back({buffer_.size(), text, hex});
    return {};
  }

  void note(Loss loss, std::size_t row, std::size_t column) {
    const TableSpec& spec = target_->spec();
    const bool in_key = std::ranges::count(spec.key, column) != 0;
    if (!in_key && rows_->deleted(row)) return;
    // A pipe's readers expect zero for NULL.
    if (spec.pipe_types && (loss == Loss::kNull || loss == Loss::kNullArray)) return;

    const std::string& name = spec.columns[column].name;
    const Codec& codec = target_->codecs()[column];
    const StoredType& type = codec.type();
    // The stream waits for the column to get a new label. It brings a row that a read by key has
    // found too early once more, but a load may be the only one to bring its rows.
    if (loss == Loss::kUnknownLabel && (in_key || loading_)) {
      fail(Fault::kRejected, "{}: column \"{}\" has yet to get the new label in the row {}",
           spec.name.text(), name, describe_key(spec, *rows_, row));
    }
    if (in_key && !codec.keeps_apart(loss)) {
      const std::string message = fmt::format(
          "{}: the key {} cannot be stored exactly in column \"{}\" of type {}, and two rows could "
          "become one; set column_types = {{ \"{}\" = \"String\" }} for this table",
          spec.name.text(), describe_key(spec, *rows_, row), name, type.text(), name);
      throw Error(Fault::kRejected, message).as_final();
    }
    if (codec.keeps_exact()) {
      std::string scratch;
      exact_.add(first_row_ + row - begin_, name,
                 exact_text_at(codec, *rows_, row, column, scratch));
      // These are everyday values, and a query gets from them what it should.
      if (loss == Loss::kRespelled || loss == Loss::kNullArray || rows_->deleted(row)) return;
    }
    count_alteration(*alterations_, describe_loss(loss, type), spec, *rows_, row, column);
  }

  [[nodiscard]] std::string_view next_of_splice() {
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

  const TableTarget* target_ = nullptr;
  const RowBatch* rows_ = nullptr;
  std::size_t begin_ = 0;
  std::size_t end_ = 0;
  std::vector<Alteration>* alterations_ = nullptr;

  // How many rows of the block precede `begin_`.
  std::size_t first_row_ = 0;
  bool loading_ = false;
  ExactEntries exact_;

  // Whether the block has kExactColumn is known only at its end, so its start is kept apart.
  std::string size_;
  bool size_sent_ = false;
  std::string buffer_;
  std::vector<Splice> splices_;
  std::size_t sent_ = 0;
  std::size_t splices_sent_ = 0;

  Collection collection_;
  std::string scratch_;
  ByteBuffer short_texts_;
};

class NativeBody final : public Body {
 public:
  NativeBody(const std::string& statement, std::span<const Delivery> deliveries,
             std::span<std::vector<Alteration>> alterations)
      : deliveries_(deliveries), alterations_(alterations) {
    add(owned_.emplace_back(statement + '\n'));
  }

  std::string_view next() override {
    do {
      if (const std::string_view piece = encoder_.next(); !piece.empty()) return piece;
      if (sent_ < pieces_.size()) return pieces_[sent_++];
    } while (begin_next_block());
    return {};
  }

 private:
  [[nodiscard]] bool begin_next_block() {
    owned_.clear();
    pieces_.clear();
    sent_ = 0;
    for (; delivery_ < deliveries_.size(); ++delivery_, row_ = 0, packed_sent_ = false) {
      const Delivery& delivery = deliveries_[delivery_];
      const TableTarget& target = TableTarget::of(*delivery.target);
      if (!std::exchange(packed_sent_, true) && delivery.packed != nullptr &&
          delivery.packed->rows > 0) {
        add_packed(delivery);
        return true;
      }
      if (const std::size_t begin = row_; begin < delivery.rows->rows()) {
        row_ = encoder_.encode(target, *delivery.rows, begin, alterations_[delivery_]);
        put_own_columns(delivery, begin, row_, owned_.emplace_back());
        add(owned_.back());
        return true;
      }
    }
    return false;
  }

  // As one block, gathered from where the rows lie. The server would copy several blocks into one,
  // which is an eighth of its work.
  void add_packed(const Delivery& delivery) {
    const TableSpec& spec = delivery.target->spec();
    const PackedRows& packed = *delivery.packed;
    const std::size_t of_columns = spec.columns.size() * kSectionsPerColumn;
    const auto each_piece = [&](std::size_t section, const auto& visit) {
      for (std::size_t at = section; at < packed.section_ends.size();
           at += of_columns + kExactSections) {
        const std::size_t start = at == 0 ? 0 : packed.section_ends[at - 1];
        visit(packed.bytes.view().substr(start, packed.section_ends[at] - start));
      }
    };
    const auto send = [this](std::string_view piece) { add(piece); };
    std::string exact_rows;
    each_piece(of_columns, [&](std::string_view piece) { exact_rows += piece; });

    put_block_size(owned_.emplace_back(), spec, packed.rows, !exact_rows.empty());
    add(owned_.back());
    for (std::size_t section = 0; section < of_columns; ++section) each_piece(section, send);
    if (!exact_rows.empty()) {
      put_name_and_type(owned_.emplace_back(), kExactColumn, kExactType);
      ExactEntries::put_ends(exact_rows, packed.rows, owned_.back());
      add(owned_.back());
      each_piece(of_columns + 1, send);
      each_piece(of_columns + 2, send);
    }

    std::string value;
    if (spec.record_source) {
      put_string(value, *spec.record_source);
      add_constant_column(kRecordSource, "String", value, packed.rows);
    }
    if (spec.history != 0) {
      put_raw(value, delivery.time_of(packed.version));
      add_constant_column(kValidFrom, history::kMomentType, value, packed.rows);
    }
    value.clear();
    put_raw(value, packed.version.change);
    put_raw(value, packed.version.commit);
    add_constant_column(kVersion, "UInt128", value, packed.rows);
    add_constant_column(kIsDeleted, "UInt8", std::string(1, '\0'), packed.rows);
  }

  void add_constant_column(std::string_view name, std::string_view type, std::string_view value,
                           std::size_t rows) {
    constexpr std::size_t kRunRows = 1024;
    put_name_and_type(owned_.emplace_back(), name, type);
    add(owned_.back());
    std::string& run = owned_.emplace_back();
    for (std::size_t row = 0; row < kRunRows; ++row) run += value;
    for (std::size_t row = 0; row < rows; row += kRunRows) {
      add(std::string_view(run).substr(0, std::min(kRunRows, rows - row) * value.size()));
    }
  }

  void add(std::string_view piece) {
    if (!piece.empty()) pieces_.push_back(piece);
  }

  std::span<const Delivery> deliveries_;
  std::span<std::vector<Alteration>> alterations_;

  // What comes after the present block.
  std::size_t delivery_ = 0;
  bool packed_sent_ = false;
  std::size_t row_ = 0;

  // The present block is what the encoder has, if anything, and then these pieces.
  BlockEncoder encoder_;
  std::deque<std::string> owned_;
  std::vector<std::string_view> pieces_;
  std::size_t sent_ = 0;
};

}  // namespace

void TableTarget::pack(const RowBatch& rows, PackedRows& packed) const {
  BlockEncoder().pack(*this, rows, packed);
}

std::unique_ptr<Body> native_body(const std::string& statement,
                                  std::span<const Delivery> deliveries,
                                  std::vector<std::vector<Alteration>>& alterations) {
  alterations = each_of(deliveries, [](const Delivery& delivery) {
    return delivery.packed != nullptr ? delivery.packed->alterations : std::vector<Alteration>();
  });
  return std::make_unique<NativeBody>(statement, deliveries, alterations);
}

std::vector<std::string> inserted_columns(std::span<const Delivery> deliveries) {
  std::vector<std::string> names;
  std::set<std::string_view> seen;
  for (const Delivery& delivery : deliveries) {
    for (const Column& column : delivery.target->spec().columns) {
      if (seen.insert(column.name).second) names.push_back(column.name);
    }
    if (TableTarget::of(*delivery.target).keeps_exact() && seen.insert(kExactColumn).second) {
      names.emplace_back(kExactColumn);
    }
  }
  if (deliveries.front().target->spec().record_source) names.emplace_back(kRecordSource);
  if (deliveries.front().target->spec().history != 0) names.emplace_back(kValidFrom);
  names.emplace_back(kVersion);
  names.emplace_back(kIsDeleted);
  return names;
}

}  // namespace walferry::clickhouse
