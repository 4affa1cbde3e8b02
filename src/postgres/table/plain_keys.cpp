#include "postgres/table/plain_keys.h"

#include <limits>
#include <memory>

#include "base/error.h"
#include "postgres/table/copy.h"

namespace walferry::postgres {
namespace {

constexpr std::size_t kRowsPerSearchedRange = 250'000;
constexpr std::size_t kMostRememberedBytes = std::size_t{32} << 20;

}  // namespace

void PlainKeys::search(Pool& pool, const LookupRequest& request, const RowBatch& keys) {
  if (bytes_ > kMostRememberedBytes) {
    by_hash_.clear();
    bytes_ = 0;
  }
  Hashes wanted;
  for (std::size_t part = 0; part < keys.width(); ++part) {
    for (std::size_t row = 0; row < keys.rows() && request.hashed.contains(request.key[part]);
         ++row) {
      const std::string_view hash = keys.cell(row, part).value_or("");
      if (!by_hash_.contains(hash)) wanted.emplace(hash);
    }
  }
  for (const Oid leaf : request.source.leaf == 0 ? leaves_ : std::vector{request.source.leaf}) {
    if (wanted.empty()) return;
    pool.use([&](Connection& source) { search_leaf(source, request, leaf, wanted); });
  }
}

void PlainKeys::search_leaf(Connection& source, const LookupRequest& request, Oid leaf,
                            Hashes& wanted) {
  CopyRequest copy{.table = request.source.table,
                   .spec = std::make_shared<TableSpec>(),
                   .filtered_by = request.source.filtered_by,
                   .opaque = opaque_,
                   .max_row_size = std::numeric_limits<std::size_t>::max()};
  for (const ColumnId id : request.key) {
    if (!request.hashed.contains(id)) continue;
    copy.columns.push_back({.id = id});
    copy.key.push_back(id);
  }
  const auto visit = [&](const RowBatch& rows) {
    for (std::size_t at = 0; at < rows.rows() * rows.width(); ++at) {
      const Cell value = rows.cell(at / rows.width(), at % rows.width());
      if (!value) continue;
      auto found = wanted.extract(request.hashed.secret.hash(*value));
      if (!found) continue;
      bytes_ += found.value().size() + value->size();
      by_hash_.emplace(std::move(found.value()), *value);
    }
  };
  const std::optional<Extent> extent = measure(source, copy, leaf, kRowsPerSearchedRange);
  for (std::uint64_t range = 0; extent && range < extent->ranges() && !wanted.empty(); ++range) {
    if (!scan_range(source, copy, *extent, range, visit)) {
      fail(Fault::kTransient, "it was rewritten or truncated while its keys were being read");
    }
  }
}

bool PlainKeys::add(const LookupRequest& request, const RowBatch& keys, std::size_t row,
                    RowBatch& plain) const {
  std::vector<Cell> parts;
  for (std::size_t part = 0; part < keys.width(); ++part) {
    Cell& value = parts.emplace_back(keys.cell(row, part));
    if (!request.hashed.contains(request.key[part])) continue;
    const auto found = by_hash_.find(value.value_or(""));
    if (found == by_hash_.end()) return false;
    value = found->second;
  }
  plain.add_row({}, false);
  for (const Cell value : parts) plain.add(value);
  return true;
}

}  // namespace walferry::postgres
