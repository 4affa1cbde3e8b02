#pragma once

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "clickhouse/encoding/binary.h"
#include "destination/destination.h"

// A row's digest is a chain of hashes over its stored values, with the key's columns first. A value
// counts by its bytes: a string without its length, and an array in the RowBinary format.
namespace walferry::clickhouse {

// Positions in the spec's columns.
[[nodiscard]] inline std::vector<std::size_t> key_first(const TableSpec& spec) {
  std::vector<std::size_t> order = spec.key;
  for (std::size_t column = 0; column < spec.columns.size(); ++column) {
    if (std::ranges::count(spec.key, column) == 0) order.push_back(column);
  }
  return order;
}

[[nodiscard]] inline std::uint64_t chain(std::uint64_t hash, Cell bytes) {
  if (!bytes) return XXH3_64bits_withSeed("", 0, ~hash);
  return XXH3_64bits_withSeed(bytes->data(), bytes->size(), hash);
}

// Chains one value of `width` bytes to each digest. `nulls` is empty or has a byte for each.
[[gnu::flatten]] inline void chain_each(std::span<RowDigest> digests, const char* values,
                                        std::size_t width, std::string_view nulls) {
  with_width(width, [&](auto size) {
    for (std::size_t row = 0; row < digests.size(); ++row) {
      std::uint64_t& hash = digests[row].row;
      hash = !nulls.empty() && nulls[row] != 0
                 ? chain(hash, std::nullopt)
                 : chain(hash, std::string_view(values + (row * size), size));
    }
  });
}

}  // namespace walferry::clickhouse
