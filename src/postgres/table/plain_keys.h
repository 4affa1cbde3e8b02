#pragma once

#include <cstddef>
#include <functional>
#include <map>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "postgres/table/lookup.h"

namespace walferry::postgres {

// Finds the values behind the hashes in some keys. A hash cannot be turned back, and the source is
// never told the secret. So this reads the key's hashed columns, in a load's short ranges, and
// hashes every value. What it has found it remembers. Not thread-safe.
//
// It can miss a row that is written meanwhile, but the stream then brings a change of that row.
class PlainKeys {
 public:
  // As in CopyRequest, for all of the table's leaves.
  PlainKeys(std::vector<Oid> leaves, std::set<Oid> opaque)
      : leaves_(std::move(leaves)), opaque_(std::move(opaque)) {}

  // Reads the request's leaf, or all of them, until every hash in `keys` is known.
  void search(Pool& pool, const LookupRequest& request, const RowBatch& keys);
  // Adds one of `keys` to `plain` as the source has it, and gives whether it is known.
  bool add(const LookupRequest& request, const RowBatch& keys, std::size_t row,
           RowBatch& plain) const;

 private:
  using Hashes = std::set<std::string, std::less<>>;

  void search_leaf(Connection& source, const LookupRequest& request, Oid leaf, Hashes& wanted);

  std::vector<Oid> leaves_;
  std::set<Oid> opaque_;
  std::map<std::string, std::string, std::less<>> by_hash_;
  std::size_t bytes_ = 0;
};

}  // namespace walferry::postgres
