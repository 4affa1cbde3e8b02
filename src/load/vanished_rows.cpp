#include "load/vanished_rows.h"

#include <algorithm>

#include "config/config.h"
#include "plan/kept_rows.h"
#include "plan/schema_diff.h"
#include "postgres/table/plain_keys.h"

namespace walferry {
namespace {

// With more, asking the table as a whole takes fewer statements.
constexpr std::size_t kMostHeirs = 4;
constexpr std::size_t kBytesAtOnce = 4 * kMiB;
// Each lot of hashed keys may cost a read of the table's keys.
constexpr std::size_t kHashedBytesAtOnce = 16 * kMiB;

// `key` is in the order of the spec's columns.
RowBatch key_values(const TableSpec& spec, const RowBatch& rows, const std::vector<ColumnId>& key) {
  RowBatch keys(key.size());
  for (std::size_t row = 0; row < rows.rows(); ++row) {
    keys.add_row({}, false);
    for (std::size_t at = 0; at < rows.width(); ++at) {
      if (std::ranges::count(key, spec.columns[at].id) != 0) keys.add(rows.cell(row, at));
    }
  }
  return keys;
}

}  // namespace

VanishedRows::VanishedRows(const TableRecord& record, const DesiredTable& desired)
    : lookup_{.source = {record.shape.oid, 0, desired.filtered_by},
              .leaves = record.shape.leaves.size()},
      version_(record.load->version),
      time_(record.load->time) {
  const Keeps keeps = keeps_of(record, desired);
  for (const postgres::KeyRegion& keys : record.load->lost) {
    if (!keeps.dropped) regions_.push_back({keys, 0, record.floor});
  }
  const bool has_leaves = record.shape.partitioned || record.spec.has_child_column();
  for (const auto& [oid, leaf] : record.shape.leaves) {
    if (keeps.deleted || keeps.truncated) keepers_.push_back(oid);
    // One that has changed again may have been copied only in part. Its next load clears it.
    const bool queued = std::ranges::count(record.unloaded_leaves, oid) != 0;
    if (queued || std::ranges::count(record.load->leaves, oid) == 0) {
      if (queued || leaf.is_default) heirs_.push_back(oid);
    } else if (!keeps.deleted) {
      const auto kept = record.kept.below.find(oid);
      regions_.push_back(
          {has_leaves ? keys_of(record, oid) : postgres::KeyRegion{{}, true}, oid,
           kept == record.kept.below.end() ? record.floor : std::max(record.floor, kept->second)});
    }
  }
  // With other values in the sort order, a row of the same key is another row to the destination.
  for (const Column& column : record.spec.columns) {
    if (!column.locates) continue;
    lookup_.key.push_back(column.id);
    if (!column.hashed.empty()) lookup_.hashed.ids.insert(column.id);
  }
  if (lookup_.hashed.empty()) return;
  lookup_.hashed.secret = desired.secret;
  lookup_.plain_keys = std::make_shared<postgres::PlainKeys>(
      each_of(record.shape.leaves, [](const auto& leaf) { return leaf.first; }), desired.opaque);
}

std::vector<bool> VanishedRows::pick(TableSource& source, const Region& region, bool exact,
                                     const TableSpec& spec, const RowBatch& rows) const {
  std::vector<bool> vanished(rows.rows(), exact || region.leaf == 0);
  if (spec.has_child_column()) {
    for (std::size_t row = 0; row < rows.rows(); ++row) {
      vanished[row] = rows.cell(row, 0) == region.keys.bounds.at(0).one_of.at(0);
    }
    return vanished;
  }
  if (exact && region.leaf != 0) return vanished;
  postgres::LookupRequest request = lookup_;
  const RowBatch keys = key_values(spec, rows, request.key);
  // Where a hashed column decides on the partition, this is never asked; see DesiredTable.
  const auto in_partition = [&](postgres::Oid leaf) {
    postgres::LookupRequest plain = lookup_;
    plain.source.leaf = leaf;
    std::erase_if(plain.key, [&](ColumnId id) { return lookup_.hashed.contains(id); });
    return source.keys_in_partition(plain, key_values(spec, rows, plain.key));
  };
  if (region.leaf == 0) {
    const bool ask_heirs = exact && heirs_.size() <= kMostHeirs;
    for (const postgres::Oid leaf : ask_heirs ? heirs_ : std::vector<postgres::Oid>{0}) {
      request.source.leaf = leaf;
      for (const std::size_t row : source.keys_present(request, keys)) vanished[row] = false;
    }
    for (const postgres::Oid leaf : exact ? std::vector<postgres::Oid>() : keepers_) {
      for (const std::size_t row : in_partition(leaf)) vanished[row] = false;
    }
  } else {
    for (const std::size_t row : in_partition(region.leaf)) vanished[row] = true;
  }
  return vanished;
}

std::optional<std::uint64_t> VanishedRows::mark(const LoadTools& tools,
                                                const std::shared_ptr<TableChannel>& channel,
                                                const Target& target) const {
  const std::size_t lot = lookup_.plain_keys ? kHashedBytesAtOnce : kBytesAtOnce;
  std::uint64_t marked = 0;
  const auto write = [&](const RowBatch& rows, const std::vector<bool>& vanished) {
    RowBatch markers(rows.width());
    for (std::size_t row = 0; row < rows.rows(); ++row) {
      if (!vanished[row]) continue;
      markers.add_row({version_.commit - 1, 0}, true);
      for (std::size_t at = 0; at < rows.width(); ++at) markers.add(rows.cell(row, at));
    }
    if (!tools.write(channel, target.spec(), markers, time_)) throw ChannelClosed{};
    marked += markers.rows();
  };
  try {
    for (const Region& region : regions_) {
      std::vector<KeyBound> bounds = region.keys.bounds;
      const auto unusable = std::erase_if(bounds, [&](const KeyBound& bound) {
        return lookup_.hashed.contains(bound.column) || !tools.destination.can_apply(target, bound);
      });
      const bool exact = region.keys.exact && unusable == 0;
      RowBatch found(target.spec().columns.size());
      const auto flush = [&] {
        if (!found.empty()) write(found, pick(*tools.source, region, exact, target.spec(), found));
        found.clear();
      };
      tools.destination.read_keys(target, bounds, region.floor, version_,
                                  [&](const RowBatch& rows) {
                                    found.append(rows);
                                    if (found.bytes() >= lot) flush();
                                  });
      flush();
    }
    return marked;
  } catch (const ChannelClosed&) {
    return std::nullopt;
  }
}

}  // namespace walferry
