#include "model/row_batch.h"

namespace walferry {

void RowBatch::append(const RowBatch& other) {
  const auto offset = static_cast<std::uint32_t>(text_.size());
  std::copy_n(other.text_.data(), other.text_.size(), text_.extend(other.text_.size()));
  for (const std::uint32_t end : other.ends_) ends_.push_back(end + offset);
  versions_.insert(versions_.end(), other.versions_.begin(), other.versions_.end());
  deleted_.insert(deleted_.end(), other.deleted_.begin(), other.deleted_.end());
}

std::size_t RowBatch::add_separated(std::string_view line, char separator) {
  const std::size_t start = text_.size();
  const std::size_t before = ends_.size();
  *std::copy(line.begin(), line.end(), text_.extend(line.size() + 1)) = '\0';
  for (std::size_t at = line.find(separator); at != std::string_view::npos;
       at = line.find(separator, at + 1)) {
    ends_.push_back(static_cast<std::uint32_t>(start + at + 1));
  }
  ends_.push_back(static_cast<std::uint32_t>(text_.size()));
  return ends_.size() - before;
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

std::string_view join_key(const TableSpec& spec, const RowBatch& rows, std::size_t row,
                          std::string& scratch) {
  if (spec.key.size() == 1) return rows.cell(row, spec.key.front()).value_or("");
  scratch.clear();
  for (const std::size_t column : spec.key)
    (scratch += rows.cell(row, column).value_or("")) += '\0';
  scratch.pop_back();
  return scratch;
}

std::vector<std::string> split_key(std::string_view key, std::size_t width) {
  std::vector<std::string> parts;
  while (parts.size() + 1 < width) {
    parts.emplace_back(key.substr(0, key.find('\0')));
    key.remove_prefix(std::min(parts.back().size() + 1, key.size()));
  }
  parts.emplace_back(key);
  return parts;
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
