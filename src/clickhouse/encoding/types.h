#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "clickhouse/encoding/enums.h"
#include "model/schema.h"

// The ClickHouse types that walferry writes, and which of them a source column gets.
namespace walferry::clickhouse {

// What differs between servers, and between tables that were made at different times.
struct Features {
  bool wide_timestamps = true;  // DateTime64 holds the years 1 to 9999, not just 1900 to 2299.
  bool time_type = true;        // There is Time64.
  bool wide_dates = true;       // With native types, dates are DateTime64 and not Date32.
  // A column can be called "a.null" or "a.size0" beside "a", whose subcolumns have those names.
  bool subcolumn_names = true;
  bool json_type = true;  // There is JSON, and it can be Nullable.
  // A query can filter by a column that one view has from another in a different type.
  bool filters_converted = true;
  // An ALIAS column that a materialized view reads cannot be dropped.
  bool guards_aliases = true;
  // A unified table that was made without native types has padded char(n) values in its key. It is
  // retyped in place, where trimmed ones would be other keys.
  bool padded_keys = false;
};

enum class Family : std::uint8_t {
  kString,
  kBool,
  kInt,
  kUInt,
  kFloat,
  kDecimal,
  kUuid,
  kDate,
  kDate32,
  kDateTime64,
  kTime64,
  kEnum,
  kJson,
};

struct StoredType {
  Family family = Family::kString;
  int bits = 0;       // Of integers and floats.
  int precision = 0;  // Of decimals.
  int scale = 0;      // Digits after the point, of decimals and times.
  std::string zone;   // Of DateTime64.
  // In an array, these two describe the elements: ClickHouse has no NULL array.
  bool nullable = false;
  bool low_cardinality = false;
  bool array = false;
  // The array is a Map, with a String as each element's key.
  bool map = false;
  Labels labels;  // Of an enum.

  // Bytes in one value or element; 0 for strings and JSON.
  [[nodiscard]] std::size_t width() const;
  // As the server prints it.
  [[nodiscard]] std::string text() const;
  // The type in which values travel; the server builds dictionaries itself.
  [[nodiscard]] StoredType plain() const;

  bool operator==(const StoredType&) const = default;
};

// None for a type that walferry does not write.
[[nodiscard]] std::optional<StoredType> parse_type(std::string_view text);

// The column's override, or else its default type. Throws kConfig for an unusable override.
[[nodiscard]] StoredType choose_type(const TableSpec& spec, std::size_t position,
                                     const Features& features);

// Whether values of `source` can be written as `stored` at all.
[[nodiscard]] bool convertible(const Type& source, const StoredType& stored);

// The narrowest type that holds every value of both, if there is one. It is `base` where that does.
// An enum's labels keep the numbers that they have in `base`.
[[nodiscard]] std::optional<StoredType> widen(const StoredType& base, const StoredType& other);

// Whether some value of the column may not fit its type.
[[nodiscard]] bool can_lose(const TableSpec& spec, std::size_t position);
// Whether the text of such a value goes into kExactColumn.
[[nodiscard]] bool keeps_exact(const TableSpec& spec, std::size_t position);

// The form that decides what is stored. An override that asks for a String gets PostgreSQL's text,
// and so does a key wherever two values could be stored alike.
[[nodiscard]] Form stored_form(const TableSpec& spec, std::size_t position);

}  // namespace walferry::clickhouse
