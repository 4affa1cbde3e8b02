#include "bigquery/sweeper.h"

#include <algorithm>
#include <chrono>
#include <ctime>

#include "base/error.h"
#include "base/log.h"
#include "bigquery/ddl/floor_edits.h"
#include "bigquery/ddl/membership.h"
#include "bigquery/ddl/spare_fields.h"

namespace walferry::bigquery {
namespace {

// A move takes some twenty calls, and copies whole rows where a sweep deletes keys.
constexpr std::uint64_t kRowsWorthMoving = 5'000;
constexpr std::uint64_t kHiddenPerMovedRow = 4;
constexpr std::size_t kMoveBytes = std::size_t{4} << 20;
// Each new try at a move pays for a query, so it waits this long for a new table to take rows.
constexpr std::chrono::seconds kMovePatience{30};

}  // namespace

TargetPtr Sweeper::shed_hidden_rows(const TableTarget& target, const Manifest& manifest) {
  const Member& member = manifest.live.members.front();
  const Version floor = member.floor.version;
  try {
    // A table with no key may be loaded every few minutes, and mostly gets as many rows again.
    const bool may_shrink = !target.spec().keyless() || floor.streamed();
    // A new table would not remember a delete, which must outrank changes that are yet to be sent.
    if (member.floor.hides_rows() && may_shrink && rows_.newest_delete(target) < floor) {
      if (manifest.is_moving()) return move(target);
      MemberRows rows = rows_.rows_in(manifest, target.key(), member, Reads::kKeys, Misses::kNone);
      const std::uint64_t hidden = rows.count("sweep", version_is("<", floor));
      if (hidden == 0) return required_target(settle(target, floor), target.key(), target.spec());
      if (hidden >= kRowsWorthMoving &&
          rows.count("sweep", version_is(">=", floor)) <= hidden / kHiddenPerMovedRow) {
        return move(target);
      }
    }
    if (!manifest.is_moving()) return required_target(manifest, target.key(), target.spec());
  } catch (const Error& error) {
    if (error.fault() == Fault::kTransient) throw;
    log::warn("{} keeps its table, and its old rows are deleted one by one: {}",
              target.spec().name.text(), error.what());
  }
  const Manifest stored = catalog_.change(target.view(), [](Manifest& present) {
    if (present.is_moving()) present.discard_pending();
  });
  return required_target(stored, target.key(), target.spec());
}

TargetPtr Sweeper::move(const TableTarget& target) {
  const TableSpec& spec = target.spec();
  const std::string home = rest_.datasets().ready_for_table(target.view().space);
  const Manifest begun = catalog_.change(target.view(), [&](Manifest& manifest) {
    if (manifest.live.table != target.table()) fail_as_gone(spec.name.text(), target.table());
    begin_move(manifest, moved_table_name(home, target.key()));
  });
  const TableName table = begun.pending.value().table;
  copy_live_rows(target, *required_target(begun, table, spec));
  const Manifest stored = catalog_.change(target.view(), [&](Manifest& manifest) {
    expose_table(manifest, table, spec, {}, std::time(nullptr));
  });
  return required_target(stored, table, spec);
}

void Sweeper::copy_live_rows(const TableTarget& from, const Target& to) {
  RowBatch batch(from.spec().columns.size());
  const auto flush = [&] {
    for (Backoff backoff = kCallBackoff; !batch.empty();) {
      try {
        Delivery delivery{&to, &batch};
        rows_.write({&delivery, 1});
        batch.clear();
      } catch (const Error& error) {
        if (!error.is_premature() || !backoff.pause(kMovePatience)) throw;
      }
    }
  };
  rows_.rows_of(from, Reads::kValues, Misses::kNone)
      .read_all(from.spec(), from.format(), from.floor(), [&](const RowBatch& rows) {
        batch.append(rows);
        if (batch.bytes() >= kMoveBytes) flush();
      });
  flush();
}

void Sweeper::sweep(const TableTarget& target) {
  Manifest manifest = rows_.manifest_with(target);
  const Member& member = *manifest.writer(target.key(), target.spec());
  if (const Floor floor = member.floor; floor.hides_rows()) {
    rows_.rows_in(manifest, target.key(), member, Reads::kKeys, Misses::kNone)
        .sweep(appender_, floor.version);
    try {
      manifest = settle(target, floor.version);
      look_for_strays(manifest);
    } catch (const Error& error) {
      // The view is right as it is, and each new try would pay for the whole table again.
      if (error.fault() == Fault::kTransient) throw;
      log::warn("{} keeps its filter, which queries pay for, until the next start: {}",
                target.spec().name.text(), error.what());
    }
  }
  remove_retired_values(target, manifest);
}

Manifest Sweeper::settle(const TableTarget& target, Version floor) {
  // Its view keeps the floor anyway, and has only so many changes a day.
  if (target.spec().keyless()) return rows_.manifest_with(target);
  return catalog_.change(target.view(), [&](Manifest& manifest) {
    if (Generation* generation = manifest.find(target.key())) {
      note_swept(*generation, target.spec().record_source.value_or(""), floor, std::time(nullptr));
    }
  });
}

// A field that another member uses stays, and so do the entries in kExactField. Those rows are
// written again.
void Sweeper::remove_retired_values(const TableTarget& target, const Manifest& manifest) {
  const Member* member = manifest.writer(target.key(), target.spec());
  if (member == nullptr || member->retired.empty()) return;
  require_unfiltered(rest_, manifest.live.table, drop_spare_fields(rest_, catalog_, manifest));
  const Manifest narrowed = rows_.manifest_with(target);
  member = narrowed.writer(target.key(), target.spec());
  if (has_values_sql(narrowed.find(target.key())->fields, member->retired).empty()) return;
  rows_.rows_in(narrowed, target.key(), *member, Reads::kValues, Misses::kNone)
      .clear_retired_fields(appender_);
}

// An eviction deletes its member's rows, but a process that still ran may have written more. So
// they stay hidden until some later sweep has found none.
void Sweeper::look_for_strays(const Manifest& manifest) {
  const Generation& live = manifest.live;
  if (manifest.kind != ViewKind::kUnified || !live.has_strays ||
      std::ranges::any_of(live.members, &Floor::hides_rows, &Member::floor)) {
    return;
  }
  bool found = true;
  rest_.jobs().query("sweep",
                     fmt::format("SELECT COUNT(*) FROM {} AS r WHERE NOT ({})",
                                 quote_table(rest_.project(), live.table), is_member_sql(live)),
                     [&](ResultRow& row) { found = row.at(0) != "0"; });
  if (found) return;
  catalog_.change(view_name(manifest.name), [&](Manifest& present) {
    if (present.has_table() && is_member_sql(present.live) == is_member_sql(live)) {
      present.live.has_strays = false;
    }
  });
}

// Rows go first: once the member is out of the manifest, nothing would remember them. No lock
// covers this, so the member may have joined again by the time that any step arrives. It notices
// that it is `leaving`, and reloads; and the rows of that load are above those that are deleted.
void Sweeper::evict(const TableName& unified, const std::string& record_source) {
  const TableName view = view_name(unified);
  Manifest before = catalog_.read(view);
  if (find_member(before.live.members, record_source) == nullptr) return;
  const auto keeps_table = [](const Manifest& manifest) {
    return manifest.kind == ViewKind::kUnified && manifest.live.members.size() > 1;
  };
  const auto is_leaving = [&](const Manifest& manifest) {
    const Member* member = find_member(manifest.live.members, record_source);
    return member != nullptr && member->leaving;
  };
  const bool erases = keeps_table(before);
  if (erases) {
    before = catalog_.change(view, [&](Manifest& manifest) {
      if (Member* member = find_member(manifest.live.members, record_source))
        member->leaving = true;
    });
    if (!is_leaving(before)) return;
    MemberRows rows =
        rows_.rows_in(before, before.live.table, *find_member(before.live.members, record_source),
                      Reads::kKeys, Misses::kNone);
    const StateTable::Newest newest{record_source, rows.newest_version()};
    if (!is_leaving(catalog_.read(view))) return;
    state_.note_newest(before.live.table, {&newest, 1});
    rows.erase(appender_, {newest.version.commit, newest.version.change + 1});
  }
  catalog_.change(view, [&](Manifest& manifest) {
    if (keeps_table(manifest) && !erases) {
      fail(Fault::kTransient, "another source has just joined {}", unified.text());
    }
    if (!erases || is_leaving(manifest)) remove_member(manifest, record_source);
  });
}

void Sweeper::empty(const TableSpec& spec) {
  const Manifest manifest = catalog_.read(view_name(spec.name));
  const Member* member = find_member(manifest.live.members, spec.record_source.value_or(""));
  if (member == nullptr || manifest.live.members.size() == 1) return;
  MemberRows rows =
      rows_.rows_in(manifest, manifest.live.table, *member, Reads::kKeys, Misses::kNone);
  const Version newest = rows.newest_version();
  rows.erase(appender_, {newest.commit, newest.change + 1});
}

}  // namespace walferry::bigquery
