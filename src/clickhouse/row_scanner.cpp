#include "clickhouse/row_scanner.h"

#include <utility>

#include "clickhouse/binary.h"
#include "clickhouse/row_hash.h"

namespace walferry::clickhouse {

void RowScanner::KeyColumn::add(const Form& form, Cell value) {
  if (form.nullable) *bytes.extend(1) = value ? '\0' : '\1';
  if (value && form.width == 0 && !form.array) {
    std::string length;
    put_length(length, value->size());
    bytes.append(length);
  }
  bytes.append(value.value_or(""));
  ends.push_back(bytes.size());
}

std::string_view RowScanner::KeyColumn::at(std::size_t row) const {
  const std::size_t start = row == 0 ? 0 : ends[row - 1];
  return {bytes.data() + start, ends[row] - start};
}

RowScanner::RowScanner(const TableTarget& target, RowVisitor visit)
    : visit_(std::move(visit)), keys_(target.spec().key.size()) {
  for (const std::size_t column : key_first(target.spec())) {
    const StoredType& type = target.codecs()[column].type();
    forms_.push_back(type.array ? Form{.array = true} : Form{type.width(), type.nullable});
  }
}

void RowScanner::feed(std::string_view piece) {
  pending_ += piece;
  std::string_view rest = pending_;
  while (take_part(rest)) {
  }
  pending_.erase(0, pending_.size() - rest.size());
}

bool RowScanner::take_part(std::string_view& in) {
  switch (next_) {
    case Part::kBlock: return take_block(in);
    case Part::kHeading: return take_heading(in);
    case Part::kValues: break;
  }
  return take_values(in);
}

bool RowScanner::take_block(std::string_view& in) {
  std::string_view rest = in;
  // The text of an error that ends the answer is no block, and is left for `complete` to find.
  if (take_length(rest) != forms_.size()) return false;
  const auto rows = take_length(rest);
  if (!rows) return false;
  in = rest;
  digests_.assign(*rows, {});
  column_ = 0;
  next_ = Part::kHeading;
  return true;
}

bool RowScanner::take_heading(std::string_view& in) {
  std::string_view rest = in;
  const auto name = take_string(rest);
  if (!name || !take_string(rest)) return false;
  const auto null_map = take_bytes(rest, forms_[column_].nullable ? digests_.size() : 0);
  if (!null_map) return false;
  in = rest;
  null_map_ = *null_map;
  row_ = 0;
  next_ = Part::kValues;
  return true;
}

bool RowScanner::take_values(std::string_view& in) {
  if (forms_[column_].width == 0) {
    take_strings(in);
  } else {
    take_fixed(in);
  }
  if (row_ < digests_.size()) return false;
  end_column();
  return true;
}

[[gnu::flatten]] void RowScanner::take_strings(std::string_view& in) {
  const Form form = forms_[column_];
  KeyColumn* const key = column_ < keys_.size() ? &keys_[column_] : nullptr;
  std::string_view rest = in;
  std::size_t row = row_;
  for (const std::size_t rows = digests_.size(); row < rows; ++row) {
    std::string_view after = rest;
    Cell value = take_string(after);
    if (!value) break;
    rest = after;
    if (form.nullable && null_map_[row] != 0) value.reset();
    digests_[row].row = chain(digests_[row].row, value);
    if (key != nullptr) key->add(form, value);
  }
  in = rest;
  row_ = row;
}

void RowScanner::take_fixed(std::string_view& in) {
  const Form form = forms_[column_];
  const std::size_t count = std::min(digests_.size() - row_, in.size() / form.width);
  const std::string_view nulls = form.nullable ? std::string_view(null_map_).substr(row_) : "";
  chain_each(std::span(digests_).subspan(row_, count), in.data(), form.width, nulls);
  for (std::size_t at = 0; column_ < keys_.size() && at < count; ++at) {
    const bool null = form.nullable && nulls[at] != 0;
    keys_[column_].add(form, null ? Cell() : in.substr(at * form.width, form.width));
  }
  in.remove_prefix(count * form.width);
  row_ += count;
}

void RowScanner::end_column() {
  if (++column_ == keys_.size()) {
    for (RowDigest& digest : digests_) digest.key = digest.row;
  }
  next_ = column_ < forms_.size() ? Part::kHeading : Part::kBlock;
  if (next_ == Part::kBlock) visit_rows();
}

void RowScanner::visit_rows() {
  std::string joined;
  for (std::size_t row = 0; row < digests_.size(); ++row) {
    if (keys_.size() == 1) {
      visit_(digests_[row], keys_.front().at(row));
      continue;
    }
    joined.clear();
    for (const KeyColumn& key : keys_) joined += key.at(row);
    visit_(digests_[row], joined);
  }
  for (KeyColumn& key : keys_) {
    key.bytes.clear();
    key.ends.clear();
  }
}

}  // namespace walferry::clickhouse
