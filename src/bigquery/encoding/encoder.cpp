#include "bigquery/encoding/encoder.h"

#include <google/protobuf/io/coded_stream.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <functional>
#include <iterator>
#include <limits>

#include "base/each_of.h"
#include "base/error.h"
#include "bigquery/ddl/names.h"
#include "model/column_diff.h"

namespace walferry::bigquery {
namespace {

using google::protobuf::io::CodedOutputStream;

constexpr std::uint64_t kVarint = 0;
constexpr std::uint64_t kFixed64 = 1;
constexpr std::uint64_t kDelimited = 2;

// Zero, false and the empty string are written like any value: only NULL is left out.
void put_field(std::size_t number, const Value& value, std::string& out) {
  std::array<std::uint8_t, 24> head{};
  std::uint8_t* end = head.data();
  const auto varint = [&](std::uint64_t bits) {
    end = CodedOutputStream::WriteVarint64ToArray(bits, end);
  };
  const auto* text = std::get_if<std::string_view>(&value.stored);
  if (text != nullptr) {
    varint((number << 3U) | kDelimited);
    varint(text->size());
  } else if (const auto* integer = std::get_if<std::int64_t>(&value.stored)) {
    varint((number << 3U) | kVarint);
    varint(static_cast<std::uint64_t>(*integer));
  } else if (const auto* real = std::get_if<double>(&value.stored)) {
    varint((number << 3U) | kFixed64);
    end = CodedOutputStream::WriteLittleEndian64ToArray(std::bit_cast<std::uint64_t>(*real), end);
  }
  out.append(reinterpret_cast<const char*>(head.data()), end - head.data());
  if (text != nullptr) out.append(*text);
}

// BigQuery treats all NaNs as one value, and both zeros.
Value comparable(Value value) {
  if (auto* real = std::get_if<double>(&value.stored)) {
    if (std::isnan(*real)) *real = std::numeric_limits<double>::quiet_NaN();
    if (*real == 0) *real = 0;
  }
  return value;
}

// Of a multiset's row.
std::string_view hidden_value(const TableSpec& spec, const RowBatch& rows, std::size_t row,
                              ColumnId id) {
  return rows.cell(row, with_id(spec.columns, id) - spec.columns.data()).value_or("");
}

// A multiset's change that a cut has moved below a load looks loaded, and has no baseline. That is
// right, as the load has its effect.
std::string_view event_of(const TableSpec& spec, const RowBatch& rows, std::size_t row) {
  if (rows.deleted(row)) return kDeleteEvent;
  if (!rows.version(row).streamed()) return kLoadEvent;
  if (!spec.has_removals()) return kWriteEvent;
  const auto removes = values::parse_bool(hidden_value(spec, rows, row, kRemovesColumn));
  return removes.value_or(false) ? kDeleteEvent : kWriteEvent;
}

}  // namespace

// No number or date has a semicolon in it.
std::string format_exact_key(const ExactTexts& misfits) {
  std::string key;
  for (const auto& [name, text] : misfits) key += fmt::format("{}={};", name, text);
  return key;
}

std::vector<Field> event_fields() {
  return {{std::string(kValidFrom), {Scalar::kTimestamp}},
          {kEventField, {Scalar::kString}},
          {kChainField, {Scalar::kBytes}},
          {kNumberField, {Scalar::kInt64}}};
}

std::vector<Field> RowFormat::exact_fields() const {
  std::vector<Field> fields;
  if (std::ranges::any_of(slots, &Slot::exact)) fields.push_back({kExactField, {Scalar::kJson}});
  if (std::ranges::any_of(slots, [](const Slot& slot) { return slot.exact && slot.key; })) {
    fields.push_back({kExactKeyField, {Scalar::kString}});
  }
  return fields;
}

std::vector<Field> RowFormat::wire_fields() const {
  std::vector<Field> fields = each_of(slots, &Slot::field);
  std::ranges::copy(exact_fields(), std::back_inserter(fields));
  if (record_source) fields.push_back({kRecordSource, {Scalar::kString}});
  if (last_column) fields.push_back({kLastColumnField, {Scalar::kInt64}});
  fields.push_back({kVersionField, {Scalar::kString}});
  const std::vector<Field> last =
      history ? event_fields() : std::vector<Field>{{"_CHANGE_SEQUENCE_NUMBER"}, {"_CHANGE_TYPE"}};
  fields.insert(fields.end(), last.begin(), last.end());
  return fields;
}

void RowEncoder::encode(const RowBatch& rows, std::size_t row, std::string& out, Moment time) {
  digesting_ = false;
  const std::size_t start = out.size();
  append_values(rows, row, out);
  for (std::size_t slot = 0; slot < pieces_.size(); ++slot) {
    if (!pieces_[slot].rule.empty()) note(slot, rows, row);
  }

  std::size_t number = format_.slots.size() + exact_fields_;
  if (format_.record_source) put_field(++number, {*format_.record_source}, out);
  if (format_.last_column) put_field(++number, {*format_.last_column}, out);
  const std::string version = format_version(rows.version(row));
  put_field(++number, {version}, out);
  if (!format_.history) {
    put_field(++number, {version}, out);
    put_field(++number, {std::string_view(rows.deleted(row) ? "DELETE" : "UPSERT")}, out);
    return;
  }
  put_field(++number, {time}, out);
  put_field(++number, {event_of(spec_, rows, row)}, out);
  const auto chain = std::bit_cast<std::array<char, sizeof(RowHash)>>(
      chain_of(std::string_view(out).substr(start)));
  put_field(++number, {std::string_view(chain.data(), chain.size())}, out);
  if (!spec_.has_removals()) return;
  const auto own = values::parse_number<std::int64_t>(hidden_value(spec_, rows, row, kRowColumn));
  put_field(++number, {own.value_or(0)}, out);
}

// Chains are stored, so this can never change. It takes a field's name and not its number, which
// moves when a column is dropped. So the chains of an earlier key never meet those of the present.
RowHash RowEncoder::chain_of(std::string_view values) {
  if (!hasher_) hasher_.emplace();
  const bool multiset = spec_.has_removals();
  scratch_.clear();
  for (std::size_t slot = 0; slot < pieces_.size(); values.remove_prefix(pieces_[slot++].size)) {
    if (multiset ? spec_.columns[slot].id != kHashColumn : !format_.slots[slot].key) continue;
    const std::string_view piece = values.substr(0, pieces_[slot].size);
    const std::size_t tag = CodedOutputStream::VarintSize64((slot + 1) << 3U);
    (scratch_ += format_.slots[slot].field.name) += '=';
    scratch_ += piece.substr(std::min(tag, piece.size()));
  }
  if (exact_fields_ == 2) scratch_ += exact_key();
  hasher_->add({}, scratch_);
  return hasher_->finish();
}

RowDigest RowEncoder::digest(const RowBatch& rows, std::size_t row) {
  digesting_ = true;
  digested_.clear();
  append_values(rows, row, digested_);
  scratch_.clear();
  std::size_t start = 0;
  for (std::size_t slot = 0; slot < pieces_.size(); start += pieces_[slot++].size) {
    if (format_.slots[slot].key) scratch_.append(digested_, start, pieces_[slot].size);
  }
  if (exact_fields_ == 2) put_field(pieces_.size() + 2, {exact_key()}, scratch_);
  return {std::hash<std::string>{}(scratch_), std::hash<std::string>{}(digested_)};
}

void RowEncoder::append_values(const RowBatch& rows, std::size_t row, std::string& out) {
  const std::size_t start = out.size();
  pieces_.assign(format_.slots.size(), {});
  exact_.clear();
  for (std::size_t slot = 0; slot < pieces_.size(); ++slot) {
    const RowFormat::Slot& column = format_.slots[slot];
    if (rows.deleted(row) && !column.key) continue;
    const Cell cell = rows.cell(row, slot);
    const std::size_t before = out.size();
    pieces_[slot].rule = append_cell(slot, cell, out);
    pieces_[slot].size = out.size() - before;
    if (column.exact && !pieces_[slot].rule.empty() && (cell || !column.key))
      keep_exact(slot, cell);
  }
  std::string document;
  while (true) {
    document = exact_.empty() || rows.deleted(row) ? "" : format_exact(exact_);
    if (out.size() - start + document.size() <= kRowLimit) break;
    shed_largest_value(rows, row, start, out);
  }
  if (!document.empty()) put_field(pieces_.size() + 1, {document}, out);
  if (exact_fields_ == 2) put_field(pieces_.size() + 2, {exact_key()}, out);
}

std::string_view RowEncoder::append_cell(std::size_t slot, Cell cell, std::string& out) {
  const RowFormat::Slot& column = format_.slots[slot];
  const Scalar scalar = column.field.type.scalar;
  const auto put = [&](const Value& value) {
    put_field(slot + 1, digesting_ ? comparable(value) : value, out);
  };
  if (column.field.type.repeated) return arrays_.convert(scalar, column.source, cell, put);
  if (!cell) return column.key ? "NULL" : "";
  const Value value = convert(scalar, column.source, *cell, scratch_);
  // PostgreSQL sorts NaN above all numbers.
  const bool beyond = value.is_null() && column.key && column.exact;
  put(beyond ? extreme(scalar, !cell->starts_with('-'), scratch_) : value);
  return value.rule;
}

void RowEncoder::keep_exact(std::size_t slot, Cell cell) {
  const Value text = convert(Scalar::kString, {}, cell.value_or(kExactNull), scratch_);
  exact_[format_.slots[slot].field.name] = std::get<std::string_view>(text.stored);
  pieces_[slot].kept = text.rule.empty();
  if (!text.rule.empty()) pieces_[slot].rule = text.rule;
}

// A value first gives up its field, if its text can be kept. It is lost only if that is too large.
void RowEncoder::shed_largest_value(const RowBatch& rows, std::size_t row, std::size_t start,
                                    std::string& out) {
  std::size_t largest = 0;
  std::size_t largest_size = 0;
  std::size_t largest_offset = start;
  for (std::size_t slot = 0, offset = start; slot < pieces_.size();
       offset += pieces_[slot++].size) {
    const auto text = exact_.find(format_.slots[slot].field.name);
    const std::size_t size = pieces_[slot].size + (text == exact_.end() ? 0 : text->second.size());
    if (size <= largest_size) continue;
    largest = slot;
    largest_size = size;
    largest_offset = offset;
  }
  const RowFormat::Slot& column = format_.slots[largest];
  const std::size_t size = pieces_[largest].size;
  out.erase(largest_offset, size);
  pieces_[largest] = {0, "largest value of a row over 19 MB stored as NULL"};
  exact_.erase(column.field.name);
  if (column.exact && !column.key && size != 0) keep_exact(largest, rows.cell(row, largest));
}

std::string RowEncoder::exact_key() const {
  ExactTexts misfits;
  for (const auto& [name, text] : exact_) {
    const auto is_its_key = [&name = name](const RowFormat::Slot& slot) {
      return slot.key && slot.field.name == name;
    };
    if (std::ranges::any_of(format_.slots, is_its_key)) misfits.emplace(name, text);
  }
  return format_exact_key(misfits);
}

void RowEncoder::note(std::size_t slot, const RowBatch& rows, std::size_t row) {
  const RowFormat::Slot& column = format_.slots[slot];
  const std::string& name = spec_.columns[slot].name;
  const std::string_view rule = pieces_[slot].rule;
  if (pieces_[slot].kept) {
    if (rows.deleted(row) || !changes_answers(rule)) return;
    // In a key, what would be NULL is the type's extreme.
    const std::string kept =
        fmt::format("{}, and kept in {}", column.key ? "key stored as the nearest that fits" : rule,
                    kExactField);
    return count_alteration(alterations_, kept, spec_, rows, row, slot);
  }
  if (column.key) {
    const bool has_override = column.field.type.scalar != Scalar::kString;
    const std::string message = fmt::format(
        "{}: the key {} does not fit BigQuery's {} (it would be: {}); {}", spec_.name.text(),
        describe_key(spec_, rows, row), type_name(column.field.type), rule,
        has_override ? fmt::format(R"(set column_types = {{ "{}" = "STRING" }})", name)
                     : "change that key in the source");
    throw Error(Fault::kRejected, message).as_final();
  }
  count_alteration(alterations_, rule, spec_, rows, row, slot);
}

}  // namespace walferry::bigquery
