#pragma once

#include <cstddef>
#include <string>

#include "clickhouse/codec.h"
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

// The same for a type of a fixed width, into that many bytes of zero.
[[nodiscard]] inline Encoded encode_fixed_cell(const Codec& codec, Cell cell, char* out) {
  return outcome(codec, cell ? std::optional(codec.encode_fixed(*cell, out)) : std::nullopt);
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
