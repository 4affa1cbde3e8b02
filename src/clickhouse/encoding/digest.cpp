#include "clickhouse/encoding/digest.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <span>

#include "clickhouse/client/sql.h"
#include "clickhouse/ddl/design.h"
#include "clickhouse/encoding/binary.h"
#include "clickhouse/encoding/cell_encoder.h"
#include "clickhouse/encoding/row_hash.h"
#include "clickhouse/names.h"

namespace walferry::clickhouse {
namespace {

void put_scalar(const Codec& codec, Cell cell, std::string& out) {
  const std::size_t start = out.size();
  if (codec.type().nullable) out += '\0';
  if (encode_cell(codec, cell, out).null) {
    out.resize(start);
    out += '\1';
  }
}

void chain_fixed(const Codec& codec, const RowBatch& rows, std::size_t column,
                 std::span<RowDigest> digests) {
  const std::size_t width = codec.type().width();
  std::string bytes(digests.size() * width, '\0');
  std::string nulls(digests.size(), '\0');
  encode_fixed_column(
      codec, rows, column, 0, digests.size(), bytes.data(),
      [&](std::size_t row, Encoded encoded) { nulls[row] = static_cast<char>(encoded.null); });
  chain_each(digests, bytes.data(), width, nulls);
}

[[gnu::flatten]] void chain_strings(const Codec& codec, const RowBatch& rows, std::size_t column,
                                    std::span<RowDigest> digests) {
  std::string scratch;
  std::string bytes;
  for (std::size_t row = 0; row < digests.size(); ++row) {
    Cell value = text_at(codec, rows, row, column, scratch);
    if (!value || codec.decodes_hex()) {
      bytes.clear();
      const bool null = encode_cell(codec, value, bytes).null;
      std::string_view encoded = bytes;
      value = null ? Cell() : take_string(encoded);
    }
    digests[row].row = chain(digests[row].row, value);
  }
}

void chain_arrays(const Codec& codec, const RowBatch& rows, std::size_t column,
                  std::span<RowDigest> digests) {
  values::ArraySplitter splitter;
  std::string bytes;
  for (std::size_t row = 0; row < digests.size(); ++row) {
    static_cast<void>(split_cell(splitter, rows.cell(row, column)));
    bytes.clear();
    put_length(bytes, splitter.elements().size());
    for (const Cell element : splitter.elements()) put_scalar(codec, element, bytes);
    digests[row].row = chain(digests[row].row, bytes);
  }
}

// Gives `visit` the bytes of a value, or of each element of an array. False if `in` ends too soon.
template <typename Visit>
bool take_value(const StoredType& type, std::string_view& in, const Visit& visit) {
  const auto count = type.array ? take_length(in) : 1;
  if (!count) return false;
  const std::size_t width = type.width();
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

// As PostgreSQL input text.
std::optional<std::string> take_text(const Codec& codec, std::string_view& in) {
  std::vector<std::optional<std::string>> parts;
  take_value(codec.type(), in, [&](Cell bytes) {
    parts.push_back(bytes ? std::optional(codec.decode(*bytes)) : std::nullopt);
  });
  return codec.type().array ? values::format_array(parts) : std::move(parts.at(0));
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
    take_value(type, rest, [&](Cell bytes) {
      literals.push_back("'" + values::format_bytes(bytes.value_or("")).substr(2) + "'");
    });
  }
  return fmt::format("{} IN (SELECT reinterpret(unhex(arrayJoin([{}])), {}))",
                     identifier(target.spec().columns[column].name), join(literals),
                     literal(type.text()));
}

// Holds for the target's rows with the keys in `only`, and perhaps for others of its rows.
std::string rows_with_keys(const TableTarget& target, const RowBatch* only) {
  // Under the server's usual max_query_size.
  constexpr std::size_t kLongest = std::size_t{200} << 10;
  std::string all = own_rows(target.spec());
  if (only == nullptr || only->empty() || only->text_bytes() > kLongest) return all;
  for (const std::size_t column : target.spec().key) {
    const std::string condition = value_condition(target, *only, column);
    if (!condition.empty() && all.size() + condition.size() <= kLongest) all += " AND " + condition;
  }
  return all;
}

// What `decode_row` reads. The cast fixes its bytes, even if another member has widened a column.
std::string row_expression(const TableTarget& target, bool keys_only) {
  std::vector<std::string> values = {"''", std::string(kVersion)};
  for (std::size_t at = 0; at < target.codecs().size(); ++at) {
    const Column& column = target.spec().columns[at];
    if (keys_only && !column.locates) continue;
    values.push_back(fmt::format("CAST({} AS {})", identifier(column.name),
                                 target.codecs()[at].type().plain().text()));
  }
  return "formatRow('RowBinary', " + join(values) + ")";
}

// Whether the stored values are equal, or also `ordered`, just where the source's are.
bool compares_alike(const Column& column, const StoredType& stored, bool ordered) {
  constexpr std::array kOrdered = {Kind::kBool, Kind::kInt16, Kind::kInt32,     Kind::kInt64,
                                   Kind::kUuid, Kind::kDate,  Kind::kTimestamp, Kind::kTimestampTz};
  if (column.type.array || !column.type_override.empty()) return false;
  // The order of text depends on its collation.
  if (column.type.kind == Kind::kText) return !ordered && stored.family == Family::kString;
  return stored.family != Family::kString && std::ranges::count(kOrdered, column.type.kind) != 0;
}

}  // namespace

std::vector<RowDigest> digest_rows(const TableTarget& target, const RowBatch& rows) {
  std::vector<RowDigest> digests(rows.rows());
  std::size_t done = 0;
  for (const std::size_t column : key_first(target.spec())) {
    const Codec& codec = target.codecs()[column];
    if (codec.type().array) {
      chain_arrays(codec, rows, column, digests);
    } else if (codec.type().width() == 0) {
      chain_strings(codec, rows, column, digests);
    } else {
      chain_fixed(codec, rows, column, digests);
    }
    if (++done != target.spec().key.size()) continue;
    for (RowDigest& digest : digests) digest.key = digest.row;
  }
  return digests;
}

std::string scan_query(const TableTarget& target, const RowBatch* only) {
  const TableSpec& spec = target.spec();
  std::vector<std::string> columns;
  // The casts fix the bytes of the answer, even if another member has widened a column meanwhile.
  for (const std::size_t column : key_first(spec)) {
    const StoredType type = target.codecs()[column].type().plain();
    const std::string value =
        fmt::format("CAST({} AS {})", identifier(spec.columns[column].name), type.text());
    columns.push_back(type.array ? "formatRow('RowBinary', " + value + ")" : value);
  }
  return fmt::format("SELECT {} FROM {} WHERE {} FORMAT Native", join(columns),
                     identifier(current_view(spec.name)), rows_with_keys(target, only));
}

std::string latest_rows_query(const Cluster& cluster, const TableTarget& target,
                              const RowBatch& keys) {
  const TableSpec& spec = target.spec();
  const std::string table = cluster.across_shards(target.table());
  const std::string filter = rows_with_keys(target, &keys);
  // The versions are chosen first, so that only one large value is read for each key.
  return fmt::format(
      "SELECT {1} FROM {2} WHERE {3} AND {4} = 0 AND ({5}, {0}) "
      "GLOBAL IN (SELECT {5}, max({0}) FROM {2} WHERE {3} GROUP BY {5}) FORMAT RowBinary",
      kVersion, row_expression(target, false), table, filter, kIsDeleted,
      identifiers(key_names(spec)));
}

std::optional<std::string> bound_condition(const TableTarget& target, const KeyBound& bound) {
  const TableSpec& spec = target.spec();
  // Outside the key, a stored value may have been clamped.
  const auto at = std::ranges::find(
      spec.key, bound.column, [&](std::size_t position) { return spec.columns[position].id; });
  if (at == spec.key.end()) return std::nullopt;
  const Codec& codec = target.codecs()[*at];
  const std::string name = identifier(spec.columns[*at].name);
  bool exact = compares_alike(spec.columns[*at], codec.type(), bound.one_of.empty());
  const auto value = [&](const std::string& text) {
    const auto expression = exact_value(codec, text);
    exact = exact && expression;
    return expression.value_or("");
  };
  std::vector<std::string> listed(bound.one_of.size());
  std::ranges::transform(bound.one_of, listed.begin(), value);
  std::string condition =
      listed.empty() ? name + " IS NOT NULL" : fmt::format("{} IN ({})", name, join(listed));
  // ClickHouse orders UUIDs by their second half first. Their text is in PostgreSQL's order.
  const std::string_view order = codec.type().family == Family::kUuid ? "toString" : "";
  for (const auto& [limit, test] : {std::pair(bound.from, ">="), std::pair(bound.below, "<")}) {
    if (limit)
      condition += fmt::format(" AND {0}({1}) {2} {0}({3})", order, name, test, value(*limit));
  }
  return exact ? std::optional(condition) : std::nullopt;
}

std::string keys_query(const Cluster& cluster, const TableTarget& target,
                       std::span<const KeyBound> bounds, Version floor, Version below) {
  std::string within = own_rows(target.spec());
  for (const KeyBound& bound : bounds) within += " AND " + bound_condition(target, bound).value();
  return fmt::format(
      "SELECT {0} FROM {1} FINAL WHERE {2} AND {3} = 0 AND {4} >= {5} AND {4} < {6} "
      "SETTINGS {7} FORMAT RowBinary",
      row_expression(target, true), cluster.across_shards(target.table()), within, kIsDeleted,
      kVersion, literal(floor), literal(below), cluster.final_settings());
}

RowBatch decode_row(const TableTarget& target, std::string_view row, bool keys_only) {
  row.remove_prefix(1);
  RowBatch decoded(target.codecs().size());
  const auto change = get_raw<Lsn>(take_bytes(row, sizeof(Lsn)).value_or(""));
  decoded.add_row({get_raw<Lsn>(take_bytes(row, sizeof(Lsn)).value_or("")), change}, false);
  for (std::size_t at = 0; at < decoded.width(); ++at) {
    const bool sent = !keys_only || target.spec().columns[at].locates;
    decoded.add(sent ? take_text(target.codecs()[at], row) : std::nullopt);
  }
  return decoded;
}

std::vector<std::string> key_texts(const TableTarget& target, std::string_view key) {
  std::vector<std::string> texts;
  for (const std::size_t column : target.spec().key) {
    texts.push_back(take_text(target.codecs()[column], key).value_or("NULL"));
  }
  return texts;
}

}  // namespace walferry::clickhouse
