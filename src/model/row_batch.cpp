#include "model/row_batch.h"

namespace walferry {

void RowBatch::append(const RowBatch& other) {
  const auto offset = static_cast<std::uint32_t>(text_.size());
  text_ += other.text_;
  for (const std::uint32_t end : other.ends_) ends_.push_back(end + offset);
  versions_.insert(versions_.end(), other.versions_.begin(), other.versions_.end());
  deleted_.insert(deleted_.end(), other.deleted_.begin(), other.deleted_.end());
}

void RowBatch::reserve(std::size_t rows, std::size_t text_bytes) {
  text_.reserve(text_bytes);
  ends_.reserve(rows * width_);
  versions_.reserve(rows);
  deleted_.reserve(rows);
}

void RowBatch::clear() {
  text_.clear();
  ends_.clear();
  versions_.clear();
  deleted_.clear();
}

std::size_t RowBatch::capacity_bytes() const {
  return sizeof(RowBatch) + text_.capacity() + (ends_.capacity() * sizeof(std::uint32_t)) +
         (versions_.capacity() * kRowBytes);
}

std::string describe_key(const TableSpec& spec, const RowBatch& rows, std::size_t row) {
  constexpr std::size_t kLongest = 200;
  std::string names;
  std::string values;
  for (const std::size_t column : spec.key) {
    if (!names.empty()) {
      names += ", ";
      values += ", ";
    }
    names += spec.columns[column].name;
    const std::string_view value = rows.cell(row, column).value_or("NULL");
    values += value.substr(0, kLongest);
    if (value.size() > kLongest) values += "...";
  }
  return "(" + names + ")=(" + values + ")";
}

}  // namespace walferry
