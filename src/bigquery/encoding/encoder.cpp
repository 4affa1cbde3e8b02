#include "bigquery/encoding/encoder.h"

#include <google/protobuf/io/coded_stream.h>

#include <array>
#include <bit>
#include <cmath>
#include <functional>
#include <limits>

#include "base/error.h"
#include "bigquery/ddl/names.h"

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

}  // namespace

std::vector<Field> RowFormat::wire_fields() const {
  std::vector<Field> fields = each_of(slots, &Slot::field);
  if (record_source) fields.push_back({kRecordSource, {Scalar::kString}});
  if (last_column) fields.push_back({kLastColumnField, {Scalar::kInt64}});
  for (const char* name : {kVersionField, "_CHANGE_SEQUENCE_NUMBER", "_CHANGE_TYPE"}) {
    fields.push_back({name, {Scalar::kString}});
  }
  return fields;
}

void RowEncoder::encode(const RowBatch& rows, std::size_t row, std::string& out) {
  digesting_ = false;
  append_values(rows, row, out);
  for (std::size_t slot = 0; slot < pieces_.size(); ++slot) {
    if (!pieces_[slot].rule.empty()) note(slot, rows, row);
  }

  std::size_t number = format_.slots.size();
  if (format_.record_source) put_field(++number, {*format_.record_source}, out);
  if (format_.last_column) put_field(++number, {std::int64_t{*format_.last_column}}, out);
  const std::string version = format_version(rows.version(row));
  put_field(++number, {version}, out);
  put_field(++number, {version}, out);
  put_field(++number, {std::string_view(rows.deleted(row) ? "DELETE" : "UPSERT")}, out);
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
  return {std::hash<std::string>{}(scratch_), std::hash<std::string>{}(digested_)};
}

void RowEncoder::append_values(const RowBatch& rows, std::size_t row, std::string& out) {
  const std::size_t start = out.size();
  pieces_.assign(format_.slots.size(), {});
  for (std::size_t slot = 0; slot < pieces_.size(); ++slot) {
    const RowFormat::Slot& column = format_.slots[slot];
    if (rows.deleted(row) && !column.key) continue;
    const Cell cell = rows.cell(row, slot);
    const std::size_t before = out.size();
    pieces_[slot].rule =
        column.field.type.repeated ? append_array(slot, cell, out) : append_cell(slot, cell, out);
    pieces_[slot].size = out.size() - before;
  }
  if (out.size() - start > kRowLimit) shed_largest_values(start, out);
}

std::string_view RowEncoder::append_cell(std::size_t slot, Cell cell, std::string& out) {
  const RowFormat::Slot& column = format_.slots[slot];
  if (!cell) return column.key ? "NULL" : "";
  const Value value = convert(column.field.type.scalar, column.source, *cell, scratch_);
  put_field(slot + 1, digesting_ ? comparable(value) : value, out);
  return value.rule;
}

std::string_view RowEncoder::append_array(std::size_t slot, Cell cell, std::string& out) {
  if (!cell) return "NULL array stored as empty";
  if (!splitter_.split(*cell)) return "value of another type stored as an empty array";
  std::string_view rule;
  if (splitter_.has_bounds()) rule = "array bounds dropped";
  if (splitter_.dimensions() > 1) rule = "array flattened to one dimension";
  for (const Cell& element : splitter_.elements()) {
    const std::size_t before = out.size();
    const std::string_view element_rule = append_cell(slot, element, out);
    if (out.size() == before) {
      rule = "array element that is NULL or does not fit dropped";
    } else if (rule.empty()) {
      rule = element_rule;
    }
  }
  return rule;
}

void RowEncoder::shed_largest_values(std::size_t start, std::string& out) {
  while (out.size() - start > kRowLimit) {
    std::size_t offset = start;
    std::size_t largest_offset = start;
    Piece* largest = &pieces_.front();
    for (Piece& piece : pieces_) {
      if (piece.size > largest->size) {
        largest = &piece;
        largest_offset = offset;
      }
      offset += piece.size;
    }
    out.erase(largest_offset, largest->size);
    *largest = {0, "largest value of a row over 19 MB stored as NULL"};
  }
}

void RowEncoder::note(std::size_t slot, const RowBatch& rows, std::size_t row) {
  const RowFormat::Slot& column = format_.slots[slot];
  const std::string& name = spec_.columns[slot].name;
  const std::string_view rule = pieces_[slot].rule;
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
