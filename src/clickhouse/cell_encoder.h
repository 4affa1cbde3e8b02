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

// Appends one value to `out`: the type's zero if the result is NULL.
[[nodiscard]] inline Encoded encode_cell(const Codec& codec, Cell cell, std::string& out) {
  const bool nullable = codec.type().nullable;
  if (!cell) {
    codec.encode_zero(out);
    return {nullable ? Loss::kNone : Loss::kNull, nullable};
  }
  const Loss loss = codec.encode(*cell, out);
  return {loss, nullable && leaves_nothing(loss)};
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
