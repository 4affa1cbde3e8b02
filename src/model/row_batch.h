#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/byte_buffer.h"
#include "model/schema.h"
#include "model/version.h"

namespace walferry {

// A value's text; none is NULL.
using Cell = std::optional<std::string_view>;

// Rows of text values in one buffer, so that adding a value allocates nothing. A row is
// `add_row` followed by one `add` per column. It holds less than 2 GiB of text.
//
// In a column that the batch's target takes as numbers, a value may be a number in place of its
// text. values::append_number says which text it stands for.
class RowBatch {
 public:
  explicit RowBatch(std::size_t width) : width_(width) {}

  void add_row(Version version, bool deleted) {
    versions_.push(version);
    deleted_.push_back(deleted ? 1 : 0);
  }
  void add(Cell cell) {
    const std::string_view text = cell.value_or(std::string_view());
    *std::copy(text.begin(), text.end(), text_.extend(text.size() + 1)) = '\0';
    const auto end = static_cast<std::uint32_t>(text_.size());
    ends_.push(cell ? end : end | kNull);
  }
  void add_number(std::int64_t number) {
    char* bytes = text_.extend(sizeof number + 1);
    std::memcpy(bytes, &number, sizeof number);
    bytes[sizeof number] = kNumberMark;
    ends_.push(static_cast<std::uint32_t>(text_.size()));
  }
  // As one `add` for each piece of `line` between separators. Gives how many there were.
  std::size_t add_separated(std::string_view line, char separator);
  // Adds all the rows of a batch of the same width.
  void append(const RowBatch& other);

  // Takes room for `bytes` of any rows at once. Pages that stay unused cost nothing.
  void reserve(std::size_t bytes) {
    for (ByteBuffer* buffer : {&text_, &ends_, &versions_}) buffer->reserve(bytes);
  }
  // Keeps the memory.
  void clear() {
    text_.clear();
    ends_.clear();
    versions_.clear();
    deleted_.clear();
  }

  [[nodiscard]] std::size_t width() const { return width_; }
  [[nodiscard]] std::size_t rows() const { return deleted_.size(); }
  [[nodiscard]] bool empty() const { return deleted_.empty(); }
  [[nodiscard]] std::size_t text_bytes() const { return text_.size() - cells(); }
  // Of the rows before `row`.
  [[nodiscard]] std::size_t text_bytes_before(std::size_t row) const {
    return start_of(row * width_) - (row * width_);
  }
  // Memory in use, and memory taken.
  [[nodiscard]] std::size_t bytes() const {
    return text_.size() + ends_.size() + (rows() * kRowBytes);
  }
  [[nodiscard]] std::size_t capacity_bytes() const {
    return sizeof(RowBatch) + text_.capacity() + ends_.capacity() + versions_.capacity() +
           deleted_.capacity();
  }

  [[nodiscard]] Version version(std::size_t row) const { return versions_.at<Version>(row); }
  // A delete marker has values only in the columns that locate the row. The rest are NULL, even
  // where the column is not nullable.
  [[nodiscard]] bool deleted(std::size_t row) const { return deleted_[row] != 0; }
  // Visits a column's values from `row` on, for as long as they are numbers and `visit` gives true.
  // Returns the row where that ends.
  template <typename Visit>
  std::size_t visit_numbers(std::size_t column, std::size_t row, std::size_t end,
                            const Visit& visit) const {
    // As copies, these stay in registers whatever `visit` writes to.
    const char* const text = text_.data();
    const std::size_t step = width_ * sizeof(std::uint32_t);
    std::size_t at = (row * step) + (column * sizeof(std::uint32_t));
    for (const char* const ends = ends_.data(); row < end; ++row, at += step) {
      std::uint32_t stop = 0;
      std::memcpy(&stop, ends + at, sizeof stop);
      if ((stop & kNull) != 0 || text[stop - 1] != kNumberMark) break;
      std::int64_t number = 0;
      std::memcpy(&number, text + stop - 1 - sizeof number, sizeof number);
      if (!visit(number)) break;
    }
    return row;
  }
  [[nodiscard]] std::optional<std::int64_t> number(std::size_t row, std::size_t column) const {
    std::optional<std::int64_t> found;
    visit_numbers(column, row, row + 1, [&](std::int64_t number) {
      found = number;
      return true;
    });
    return found;
  }
  // For a value that is no `number`.
  [[nodiscard]] Cell cell(std::size_t row, std::size_t column) const {
    const std::size_t index = (row * width_) + column;
    const std::uint32_t end = end_of(index);
    if ((end & kNull) != 0) return std::nullopt;
    const std::uint32_t begin = start_of(index);
    return std::string_view(text_.data() + begin, end - begin - 1);
  }

 private:
  static constexpr std::uint32_t kNull = 1U << 31;
  static constexpr char kNumberMark = '\1';
  static constexpr std::size_t kRowBytes = sizeof(Version) + 1;

  [[nodiscard]] std::size_t cells() const { return ends_.size() / sizeof(std::uint32_t); }
  [[nodiscard]] std::uint32_t end_of(std::size_t index) const {
    return ends_.at<std::uint32_t>(index);
  }
  [[nodiscard]] std::uint32_t start_of(std::size_t index) const {
    return index == 0 ? 0 : end_of(index - 1) & ~kNull;
  }

  std::size_t width_;
  // A spare byte follows each value, so that a line of them can be taken in one piece. It also
  // marks the numbers.
  ByteBuffer text_;
  ByteBuffer ends_;
  ByteBuffer versions_;
  std::vector<std::uint8_t> deleted_;
};

// A key as one string has a NUL, which PostgreSQL's text cannot hold, between its values. The
// result lasts as long as `rows` and `scratch` stay as they are.
[[nodiscard]] std::string_view join_key(const TableSpec& spec, const RowBatch& rows,
                                        std::size_t row, std::string& scratch);
[[nodiscard]] std::vector<std::string> split_key(std::string_view key, std::size_t width);

// A row's key for messages, as in "(id, region)=(7, eu)". Long values are cut short.
[[nodiscard]] std::string describe_key(const TableSpec& spec, const RowBatch& rows,
                                       std::size_t row);

}  // namespace walferry
