#include "clickhouse/encoding/row_scanner.h"

#include <utility>

#include "clickhouse/encoding/binary.h"
#include "clickhouse/encoding/row_hash.h"

namespace walferry::clickhouse {

void RowScanner::Form::add_key(Cell value, KeyList& keys) const {
  std::string framing;
  if (nullable) framing += value ? '\0' : '\1';
  if (value && width == 0 && !array) put_length(framing, value->size());
  keys.add_part(framing);
  keys.add(value.value_or(""));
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
  KeyList* const key = column_ < keys_.size() ? &keys_[column_] : nullptr;
  std::string_view rest = in;
  std::size_t row = row_;
  for (const std::size_t rows = digests_.size(); row < rows; ++row) {
    std::string_view after = rest;
    Cell value = take_string(after);
    if (!value) break;
    rest = after;
    if (form.nullable && null_map_[row] != 0) value.reset();
    digests_[row].row = chain(digests_[row].row, value);
    if (key != nullptr) form.add_key(value, *key);
  }
  in = rest;
  row_ = row;
}

void RowScanner::take_fixed(std::string_view& in) {
  const Form form = forms_[column_];
  const std::size_t count = std::min(digests_.size() - row_, in.size() / form.width);
  const std::string_view nulls = form.nullable ? std::string_view(null_map_).substr(row_) : "";
  chain_each(std::span(digests_).subspan(row_, count), in.data(), form.width, nulls);
  if (column_ < keys_.size() && !form.nullable) {
    keys_[column_].add_each(in.substr(0, count * form.width), form.width);
  } else if (column_ < keys_.size()) {
    for (std::size_t at = 0; at < count; ++at) {
      form.add_key(nulls[at] != 0 ? Cell() : in.substr(at * form.width, form.width),
                   keys_[column_]);
    }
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
  KeyList joined;
  for (std::size_t row = 0; keys_.size() > 1 && row < digests_.size(); ++row) {
    for (const KeyList& key : keys_) joined.add_part(key.at(row));
    joined.add({});
  }
  visit_(digests_, keys_.size() == 1 ? keys_.front() : joined);
  for (KeyList& key : keys_) key.clear();
}

}  // namespace walferry::clickhouse
