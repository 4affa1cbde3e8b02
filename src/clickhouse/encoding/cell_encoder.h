#pragma once

#include <cstddef>
#include <string>

#include "clickhouse/encoding/codec.h"
#include "model/row_batch.h"
#include "model/values.h"

// The rules for NULL and for arrays, which the Native and RowBinary encoders share.
namespace walferry::clickhouse {

struct Encoded {
  Loss loss = Loss::kNone;
  bool null = false;
};

// `loss` is that of the value's text, or none for NULL.
[[nodiscard]] inline Encoded outcome(const Codec& codec, std::optional<Loss> loss) {
  const bool nullable = codec.type().nullable;
  if (!loss) return {nullable ? Loss::kNone : Loss::kNull, nullable};
  return {*loss, nullable && leaves_nothing(*loss)};
}

// Appends one value to `out`: the type's zero if the result is NULL.
[[nodiscard]] inline Encoded encode_cell(const Codec& codec, Cell cell, std::string& out) {
  if (cell) return outcome(codec, codec.encode(*cell, out));
  codec.encode_zero(out);
  return outcome(codec, std::nullopt);
}

// A batch's value as text, which lasts as long as `rows` and `scratch` stay as they are.
[[nodiscard]] inline Cell text_at(const Codec& codec, const RowBatch& rows, std::size_t row,
                                  std::size_t column, std::string& scratch) {
  const auto number = rows.number(row, column);
  if (!number) return rows.cell(row, column);
  scratch = codec.number_text(*number);
  return scratch;
}

// Encodes rows [begin, end) of a column as a type of a fixed width, into bytes of zero. Calls
// `unusual` with the row and its Encoded for each value that is NULL or not stored exactly.
template <typename Unusual>
void encode_fixed_column(const Codec& codec, const RowBatch& rows, std::size_t column,
                         std::size_t begin, std::size_t end, char* out, const Unusual& unusual) {
  const auto place = [&, width = codec.type().width()](std::size_t row) {
    return out + ((row - begin) * width);
  };
  std::string scratch;
  for (std::size_t row = begin; row < end; ++row) {
    if (rows.number(row, column)) row = codec.store_numbers(rows, column, row, end, place(row));
    if (row == end) break;
    const Cell cell = text_at(codec, rows, row, column, scratch);
    const Encoded encoded =
        outcome(codec, cell ? std::optional(codec.encode_fixed(*cell, place(row))) : std::nullopt);
    if (encoded.null || encoded.loss != Loss::kNone) unusual(row, encoded);
  }
}

// Leaves the elements to store in `splitter`.
[[nodiscard]] inline Loss split_cell(values::ArraySplitter& splitter, Cell cell) {
  if (cell && splitter.split(*cell)) {
    if (splitter.dimensions() > 1) return Loss::kFlattened;
    return splitter.has_bounds() ? Loss::kBounds : Loss::kNone;
  }
  static_cast<void>(splitter.split("{}"));
  return cell ? Loss::kUnreadable : Loss::kNullArray;
}

}  // namespace walferry::clickhouse
