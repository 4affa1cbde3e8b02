#include "clickhouse/digest.h"

#include <fmt/core.h>
#include <xxhash.h>

#include <algorithm>
#include <array>
#include <utility>

#include "clickhouse/binary.h"
#include "clickhouse/cell_encoder.h"
#include "clickhouse/names.h"
#include "clickhouse/sql.h"

namespace walferry::clickhouse {
namespace {

std::vector<std::size_t> key_first(const TableSpec& spec) {
  std::vector<std::size_t> order = spec.key;
  for (std::size_t column = 0; column < spec.columns.size(); ++column) {
    if (std::ranges::count(spec.key, column) == 0) order.push_back(column);
  }
  return order;
}

RowDigest hash_row(std::string_view row, std::size_t key_bytes) {
  return {XXH3_64bits(row.data(), key_bytes), XXH3_64bits(row.data(), row.size())};
}

void put_scalar(const Codec& codec, Cell cell, std::string& out) {
  const std::size_t start = out.size();
  if (codec.type().nullable) out += '\0';
  if (encode_cell(codec, cell, out).null) {
    out.resize(start);
    out += '\1';
  }
}

void put_value(const Codec& codec, Cell cell, values::ArraySplitter& splitter, std::string& out) {
  if (!codec.type().array) {
    put_scalar(codec, cell, out);
    return;
  }
  static_cast<void>(split_cell(splitter, cell));
  put_length(out, splitter.elements().size());
  for (const Cell element : splitter.elements()) put_scalar(codec, element, out);
}

// Gives `visit` the bytes of a value, or of each element of an array. False if `in` ends too soon.
template <typename Visit>
bool take_value(const ValueForm& type, std::string_view& in, const Visit& visit) {
  const auto count = type.array ? take_length(in) : 1;
  if (!count) return false;
  const std::size_t width = type.width;
  for (std::uint64_t taken = 0; taken < *count; ++taken) {
    if (type.nullable) {
      const auto flag = take_bytes(in, 1);
      if (!flag) return false;
      if (flag->front() != 0) {
        visit(Cell());
        continue;
      }
    }
    const Cell bytes = width == 0 ? take_string(in) : take_bytes(in, width);
    if (!bytes) return false;
    visit(bytes);
  }
  return true;
}

// Holds for the column's values in `rows`. Empty where IN might not find a value that is there.
std::string value_condition(const TableTarget& target, const RowBatch& rows, std::size_t column) {
  constexpr std::array kComparable = {Family::kInt,  Family::kUInt,    Family::kString,
                                      Family::kUuid, Family::kDecimal, Family::kDateTime64};
  const Codec& codec = target.codecs()[column];
  const StoredType type = codec.type().plain();
  if (type.nullable || type.array || std::ranges::count(kComparable, type.family) == 0) return {};
  std::vector<std::string> literals;
  for (std::size_t row = 0; row < rows.rows(); ++row) {
    std::string encoded;
    put_scalar(codec, rows.cell(row, column), encoded);
    std::string_view rest = encoded;
    take_value(ValueForm(type), rest, [&](Cell bytes) {
      literals.push_back("'" + values::format_bytes(bytes.value_or("")).substr(2) + "'");
    });
  }
  return fmt::format("{} IN (SELECT reinterpret(unhex(arrayJoin([{}])), {}))",
                     identifier(target.spec().columns[column].name), join(literals),
                     literal(type.text()));
}

std::string key_condition(const TableTarget& target, const RowBatch* only) {
  // Under the server's usual max_query_size.
  constexpr std::size_t kLongest = std::size_t{200} << 10;
  std::string all = "1";
  if (only == nullptr || only->empty() || only->text_bytes() > kLongest) return all;
  for (const std::size_t column : target.spec().key) {
    const std::string condition = value_condition(target, *only, column);
    if (!condition.empty() && all.size() + condition.size() <= kLongest) all += " AND " + condition;
  }
  return all;
}

}  // namespace

std::vector<RowDigest> digest_rows(const TableTarget& target, const RowBatch& rows) {
  const std::vector<std::size_t> order = key_first(target.spec());
  std::vector<RowDigest> digests;
  digests.reserve(rows.rows());
  values::ArraySplitter splitter;
  std::string bytes;
  for (std::size_t row = 0; row < rows.rows(); ++row) {
    bytes.clear();
    std::size_t key_bytes = 0;
    for (std::size_t at = 0; at < order.size(); ++at) {
      put_value(target.codecs()[order[at]], rows.cell(row, order[at]), splitter, bytes);
      if (at < target.spec().key.size()) key_bytes = bytes.size();
    }
    digests.push_back(hash_row(bytes, key_bytes));
  }
  return digests;
}

std::string scan_query(const TableTarget& target, const RowBatch* only) {
  const TableSpec& spec = target.spec();
  std::vector<std::string> columns;
  // The casts fix the bytes of the answer, even if another member has widened a column meanwhile.
  for (const std::size_t column : key_first(spec)) {
    columns.push_back(fmt::format("CAST({} AS {})", identifier(spec.columns[column].name),
                                  target.codecs()[column].type().plain().text()));
  }
  std::string filter = key_condition(target, only);
  if (spec.record_source)
    filter += fmt::format(" AND {} = {}", kRecordSource, literal(*spec.record_source));
  return fmt::format("SELECT {} FROM {} WHERE {} FORMAT RowBinary", join(columns),
                     identifier(current_view(spec.name)), filter);
}

std::vector<std::string> key_texts(const TableTarget& target, std::string_view key) {
  std::vector<std::string> texts;
  for (const std::size_t column : target.spec().key) {
    const Codec& codec = target.codecs()[column];
    std::vector<std::optional<std::string>> parts;
    take_value(ValueForm(codec.type()), key, [&](Cell bytes) {
      parts.push_back(bytes ? std::optional(codec.decode(*bytes)) : std::nullopt);
    });
    texts.push_back(codec.type().array ? values::format_array(parts) : parts[0].value_or("NULL"));
  }
  return texts;
}

RowScanner::RowScanner(const TableTarget& target, RowVisitor visit)
    : key_columns_(target.spec().key.size()), visit_(std::move(visit)) {
  for (const std::size_t column : key_first(target.spec()))
    forms_.emplace_back(target.codecs()[column].type());
}

void RowScanner::feed(std::string_view piece) {
  pending_ += piece;
  std::string_view rest = pending_;
  while (take_row(rest)) {
  }
  pending_.erase(0, pending_.size() - rest.size());
}

bool RowScanner::take_row(std::string_view& in) {
  std::string_view rest = in;
  std::size_t key_bytes = 0;
  for (std::size_t at = 0; at < forms_.size(); ++at) {
    if (!take_value(forms_[at], rest, [](Cell) {})) return false;
    if (at < key_columns_) key_bytes = in.size() - rest.size();
  }
  visit_(hash_row(in.substr(0, in.size() - rest.size()), key_bytes), in.substr(0, key_bytes));
  in = rest;
  return true;
}

}  // namespace walferry::clickhouse
