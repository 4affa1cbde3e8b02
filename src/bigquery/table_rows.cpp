#include "bigquery/table_rows.h"

#include <algorithm>
#include <ctime>
#include <deque>
#include <vector>

#include "base/each_of.h"
#include "bigquery/ddl/floor_edits.h"

namespace walferry::bigquery {
namespace {

struct VersionSpan {
  Version lowest = TableTarget::kNoRows;
  Version newest;
  Version newest_delete;
};

VersionSpan versions_in(const RowBatch& rows) {
  VersionSpan span;
  for (std::size_t row = 0; row < rows.rows(); ++row) {
    const Version version = rows.version(row);
    span.lowest = std::min(span.lowest, version);
    span.newest = std::max(span.newest, version);
    if (rows.deleted(row)) span.newest_delete = std::max(span.newest_delete, version);
  }
  return span;
}

RowBatch rows_from(const RowBatch& rows, Version floor) {
  RowBatch kept(rows.width());
  for (std::size_t row = 0; row < rows.rows(); ++row) {
    if (rows.version(row) < floor) continue;
    kept.add_row(rows.version(row), rows.deleted(row));
    for (std::size_t at = 0; at < rows.width(); ++at) kept.add(rows.cell(row, at));
  }
  return kept;
}

}  // namespace

void TableRows::write(std::span<Delivery> deliveries) {
  if (deliveries.empty()) return;
  const TableName& table = TableTarget::of(*deliveries.front().target).table();
  std::vector<Parcel> parcels;
  std::deque<RowBatch> trimmed;
  // For each member, the newest of the versions that a query might not show.
  std::vector<StateTable::Newest> unseen;
  for (const Delivery& delivery : deliveries) {
    const TableTarget& target = TableTarget::of(*delivery.target);
    const bool history = target.format().history;
    const VersionSpan versions = versions_in(*delivery.rows);
    target.note_write(versions.lowest);
    // The view stops hiding such rows once those that it had are gone.
    const RowBatch* rows = versions.lowest < target.floor()
                               ? &trimmed.emplace_back(rows_from(*delivery.rows, target.floor()))
                               : delivery.rows;
    parcels.push_back({&target.spec(),
                       &target.format(),
                       rows,
                       {},
                       history ? &delivery : nullptr,
                       !delivery.live});
    const Version newest = target.may_be_stale() ? versions.newest : versions.newest_delete;
    if (history || newest == Version{}) continue;
    unseen.push_back({target.spec().record_source.value_or(""), newest});
    newest_deletes_.with([&](auto& known) {
      known[target.id()] = std::max(known[target.id()], versions.newest_delete);
    });
  }
  state_.note_newest(table, unseen);
  appender_.append(table, parcels);
  for (std::size_t index = 0; index < parcels.size(); ++index) {
    deliveries[index].alterations = std::move(parcels[index].alterations);
  }
}

Version TableRows::newest_version(const TableTarget& target) {
  if (target.is_untouched()) return target.floor();
  return std::max(rows_of(target, Reads::kKeys, Misses::kRecent).newest_version(),
                  state_.newest_noted(target.table(), target.spec().record_source.value_or("")));
}

// A table under CDC has one version of a key, and takes no DML. All that can be done there is to
// delete a row that the source no longer has.
std::uint64_t TableRows::erase(const TableTarget& target, const Erasure& erasure) {
  if (target.format().history) {
    return history_of(target, Reads::kKeys).erase(target.spec(), target.format(), erasure);
  }
  if (erasure.live) return 0;
  const std::uint64_t found = rows_of(target, Reads::kKeys, Misses::kRecent)
                                  .erase_key(appender_, target.spec(), target.format(), erasure);
  if (target.may_be_stale()) delete_unseen(target, erasure);
  return found;
}

// With max_staleness, a query can miss the row. This delete outranks all that is to be erased.
void TableRows::delete_unseen(const TableTarget& target, const Erasure& erasure) {
  const RowBatch& key = *erasure.key;
  const auto is_given = [&](std::size_t at) { return key.cell(0, at).has_value(); };
  if (erasure.below == Version{} || !std::ranges::all_of(target.spec().key, is_given)) return;
  const auto [commit, change] = erasure.below;
  RowBatch marker(key.width());
  // Its version is noted as the newest, so it must not pass for that of a streamed commit.
  marker.add_row(
      change == 0 ? Version{commit - 1, Version::kLowestChange - 1} : Version{commit, change - 1},
      true);
  for (std::size_t at = 0; at < key.width(); ++at) marker.add(key.cell(0, at));
  Delivery delivery{&target, &marker};
  write({&delivery, 1});
}

Version TableRows::newest_delete(const TableTarget& target) {
  return newest_deletes_.with([&](auto& known) { return known[target.id()]; });
}

Manifest TableRows::manifest_with(const TableTarget& target) {
  Manifest manifest = catalog_.read(target.view());
  if (manifest.writer(target.key(), target.spec()) == nullptr) {
    fail_as_gone(target.spec().name.text(), target.table());
  }
  return manifest;
}

MemberRows TableRows::rows_in(const Manifest& manifest, const TableName& table,
                              const Member& member, Reads reads, Misses misses) {
  const Generation& generation = *manifest.find(table);
  require_sight(generation, member, reads);
  if (misses == Misses::kNone && generation.table_staleness != 0) {
    catalog_.change(view_name(manifest.name), [&](Manifest& present) {
      if (Generation* same = present.find(table)) end_staleness(*same, std::time(nullptr));
    });
  }
  return {rest_, manifest.kind, generation, member};
}

MemberRows TableRows::rows_of(const TableTarget& target, Reads reads, Misses misses) {
  const Manifest manifest = manifest_with(target);
  const std::int64_t staleness = manifest.find(target.key())->table_staleness;
  if (misses == Misses::kRecent && staleness > target.spec().max_staleness_seconds) {
    misses = Misses::kNone;
  }
  return rows_in(manifest, target.key(), *manifest.writer(target.key(), target.spec()), reads,
                 misses);
}

HistoryRows TableRows::history_of(const TableTarget& target, Reads reads) {
  const Manifest manifest = manifest_with(target);
  require_sight(manifest.live, manifest.live.members.front(), reads);
  return {rest_, appender_, manifest};
}

MemberRows TableRows::shown_rows_of(const TableTarget& target) {
  return target.format().history ? history_of(target, Reads::kValues).shown()
                                 : rows_of(target, Reads::kValues, Misses::kAsReaders);
}

void TableRows::require_sight(const Generation& generation, const Member& member, Reads reads) {
  std::vector<std::string> needed = fields_in_use(member);
  if (reads == Reads::kKeys) {
    needed = each_of(member.key, [&](std::size_t at) { return member.columns[at].field.name; });
  } else {
    needed.emplace_back(kExactField);
    needed.insert(needed.end(), member.retired.begin(), member.retired.end());
  }
  needed.insert(needed.end(), {kRecordSource, kVersionField, kExactKeyField});
  std::erase_if(needed, [&](const std::string& name) {
    return std::ranges::count(generation.guarded, name) == 0;
  });
  rest_.access().require_full_sight(generation.table, needed);
}

}  // namespace walferry::bigquery
