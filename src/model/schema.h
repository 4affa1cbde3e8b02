#pragma once

#include <algorithm>
#include <array>
#include <compare>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace walferry {

// What a value's text means. A domain has its base type's kind. Values are PostgreSQL's text
// output under DateStyle=ISO, TimeZone=UTC, IntervalStyle=postgres, extra_float_digits=3,
// bytea_output=hex and UTF-8 (see postgres::Charset; a SQL_ASCII database's bytes
// pass unchanged).
enum class Kind : std::uint8_t {
  kBool,
  kInt16,
  kInt32,
  kInt64,
  kUInt32,  // oid, xid, cid
  kUInt64,  // xid8
  kFloat32,
  kFloat64,
  kNumeric,
  kMoney,  // -$1,234.56, or in a locale with another scale; see postgres::MoneyFormat.
  kText,   // text, varchar, char(n), name
  kBytes,
  kUuid,
  kDate,
  kTime,
  kTimestamp,
  kTimestampTz,
  kJson,  // json, jsonb
  kEnum,
  kOther,  // Known only by its text: interval, timetz, ranges, composites, extension types.
};

// What more is known of a kText or a kOther. forms.h reads their text.
enum class Form : std::uint8_t {
  kPlain,
  kPadded,  // char(n), whose trailing spaces do not count.
  kInterval,
  kVector,  // pgvector's vector and halfvec.
  kHstore,
  kGeometry,  // PostGIS
  kGeography,
};

struct Type {
  Kind kind = Kind::kOther;
  // A comma-delimited array whose elements have `kind`.
  bool array = false;
  // For kNumeric. Precision 0 is unbounded; the scale may be negative or exceed the precision.
  // For kMoney, see values::money_scale.
  int precision = 0;
  int scale = 0;
  // As PostgreSQL prints it, for messages.
  std::string name;

  // The rest is set only in a spec with `native_types`. In an array, it describes the elements.
  Form form = Form::kPlain;
  // The n of char(n), or the SRID that all of a PostGIS column's values have; 0 if there is none.
  int modifier = 0;
  // An enum's, in their order. ALTER TYPE ... ADD VALUE comes as an `alter` that changes these.
  std::vector<std::string> labels;

  bool operator==(const Type&) const = default;
};

// The source's column number, which a rename does not change.
using ColumnId = std::int16_t;

// Columns that walferry adds to a key, and that views leave out. They come first in a spec.
//
// Where each leaf is followed by itself, a key is unique only within one leaf, if at all. This one
// tells those rows apart. It is the very first, and the last part of the key.
constexpr ColumnId kChildColumn = -6;
// For these, see model/keyless.h.
constexpr ColumnId kRemovesColumn = -10;
constexpr ColumnId kHashColumn = -11;
constexpr ColumnId kLoadColumn = -12;
constexpr ColumnId kRowColumn = -13;

constexpr std::array<std::pair<ColumnId, std::string_view>, 5> kHiddenColumns = {{
    {kChildColumn, "_walferry_child"},
    {kRemovesColumn, "_walferry_removes"},
    {kHashColumn, "_walferry_hash"},
    {kLoadColumn, "_walferry_load"},
    {kRowColumn, "_walferry_row"},
}};

[[nodiscard]] constexpr bool is_hidden(ColumnId id) {
  return id < 0;
}

[[nodiscard]] constexpr bool is_hidden(std::string_view name) {
  return std::ranges::any_of(kHiddenColumns, [&](auto& hidden) { return hidden.second == name; });
}

[[nodiscard]] constexpr std::string_view hidden_name(ColumnId id) {
  return std::ranges::find(kHiddenColumns, id, [](auto& hidden) { return hidden.first; })->second;
}

struct Column {
  ColumnId id = 0;
  std::string name;  // As the user wants it in the destination.
  Type type;
  bool nullable = true;
  // A type in the destination's own words that replaces the default one, or empty.
  std::string type_override;
  // The value of rows that were written before the column was added; none means NULL.
  std::optional<std::string> backfill;
  // Part of the key, the sort order or the partitioning. Delete markers carry these columns.
  bool locates = false;
  // Kept rows may have values here from an earlier type, which this one cannot read.
  bool foreign_values = false;
  // For one that has hashes in place of its values, their secret's fingerprint; see hashing.h.
  std::string hashed;

  bool operator==(const Column&) const = default;
};

// A schema and table in the source; a database (or dataset) and table in the destination.
struct TableName {
  std::string space;
  std::string table;

  // For messages, not for statements.
  [[nodiscard]] std::string text() const { return space + "." + table; }
  auto operator<=>(const TableName&) const = default;
};

// What one source table should look like in the destination.
struct TableSpec {
  TableName name;
  // Who writes these rows: "<config name>/<source>". It marks a table as ours.
  std::string owner;
  std::vector<Column> columns;
  // Positions in `columns`.
  std::vector<std::size_t> key;
  // Positions in `columns`, covering the key; empty means the key.
  std::vector<std::size_t> order_by;
  // An expression in the destination's SQL over columns that have `locates`, or empty.
  std::string partition_by;
  // Set for a unified table, where other specs share `name` under other values.
  std::optional<std::string> record_source;
  // The name of a unified table's hash key column, or empty.
  std::string hash_key;
  // See typing.h. It changes only with a reload.
  bool native_types = false;
  bool pipe_types = false;
  // The configuration asks for the destination's arrays, or for text; see has_native_arrays.
  bool native_arrays = false;
  bool text_arrays = false;
  bool clickpipes_columns = false;
  // Readers also see the rows of Destination::show.
  bool fresh = false;
  // BigQuery's max_staleness; 0 leaves it unset.
  std::int64_t max_staleness_seconds = 0;
  // For the copy that keeps every version (see history.h): the oid of the source's table, within
  // which alone a column's id means one column. Otherwise 0. A history's `order_by` and
  // `partition_by` may use any columns, which then do not locate a row, and need not cover the key.
  std::uint32_t history = 0;

  [[nodiscard]] bool has_child_column() const {
    return !columns.empty() && columns.front().id == kChildColumn;
  }
  [[nodiscard]] bool keyless() const {
    return std::ranges::any_of(key, [&](std::size_t at) { return columns[at].id == kRowColumn; });
  }
  [[nodiscard]] bool has_removals() const {
    return keyless() && columns[key.front()].id == kRemovesColumn;
  }
  bool operator==(const TableSpec&) const = default;
};

// What a partition's bounds say of one key column, with values as text. Where `one_of` is empty, it
// is a range that includes `from` and not `below`, either of which may be missing.
struct KeyBound {
  ColumnId column = 0;
  std::vector<std::string> one_of;
  std::optional<std::string> from;
  std::optional<std::string> below;
  // Then it includes `below` too.
  bool closed = false;

  bool operator==(const KeyBound&) const = default;
};

// The table as readers see it, without the hidden columns. Several rows may then share a key, and
// the key may be empty.
[[nodiscard]] inline TableSpec visible_part(TableSpec spec) {
  const std::size_t hidden =
      std::erase_if(spec.columns, [](const Column& column) { return is_hidden(column.id); });
  for (std::vector<std::size_t>* positions : {&spec.key, &spec.order_by}) {
    std::erase_if(*positions, [&](std::size_t position) { return position < hidden; });
    for (std::size_t& position : *positions) position -= hidden;
  }
  return spec;
}

}  // namespace walferry
