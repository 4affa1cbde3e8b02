#include "admin/prune.h"

#include <algorithm>

#include "admin/offline.h"
#include "base/each_of.h"
#include "base/error.h"
#include "base/timing.h"
#include "postgres/catalog/server.h"
#include "postgres/replication/slot.h"
#include "state/state_store.h"

namespace walferry::admin {
namespace {

// With a mistyped URL, every table would seem to have been dropped.
void require_own_database(postgres::Connection& source, const SourceSetup& setup,
                          const SourceRecord& record) {
  if (!record.checkpoint) return;
  const std::optional<postgres::Slot> slot = postgres::read_slot(source, setup.slot());
  if (record.checkpoint->system == postgres::system_identifier(source) &&
      (!setup.streams() || (slot && slot->usable_here))) {
    return;
  }
  fail(Fault::kConfig,
       "this database lacks the slot {}, or is on another server than the copies were made from; "
       "check the URL, or mend the gap first",
       setup.slot());
}

// Another copy of the table may have taken its place there.
bool is_wanted(const Selection& selection, const TableName& view, const std::string& record_source,
               bool of_histories) {
  return std::ranges::any_of(selection.desired, [&](const auto& entry) {
    const DesiredTable& desired = entry.second;
    return (desired.spec.history != 0) == of_histories &&
           std::ranges::any_of(desired.views, [&](const ViewMembership& member) {
             return member.view == view && member.record_source == record_source;
           });
  });
}

std::vector<ViewMembership> views_to_leave(const SourceSetup& setup, const Selection& selection,
                                           const TableRecord& record) {
  std::vector<ViewMembership> views = each_of(record.history.unions, [](const auto& joined) {
    const auto& [view, record_source] = joined;
    return ViewMembership{view, "", record_source};
  });
  const bool history = record.spec.history != 0;
  for (const UnifiedConfig& unified : setup.unified) {
    if (history || record.spec.record_source || unified.kind != UnifiedKind::kView ||
        !unified.members.begin()->second.matches(record.source_table)) {
      continue;
    }
    const TableKey key = unified_key(setup, unified, record.source_table);
    views.push_back({key.name, "", key.record_source.value_or("")});
  }
  std::erase_if(views, [&](const ViewMembership& member) {
    return is_wanted(selection, member.view, member.record_source, history);
  });
  return views;
}

void drop_copy(const Leftover& leftover, Destination& destination) {
  const TableRecord& record = leftover.record;
  const TableSpec& spec = record.spec;
  for (const ViewMembership& member : leftover.views) {
    spec.history != 0 ? destination.leave_history(member.view, member.record_source)
                      : destination.evict(member.view, member.record_source);
  }
  for (const TableName& stash : record.kept.stashes)
    destination.drop({.name = stash, .owner = spec.owner});
  if (!spec.record_source) return destination.drop(spec);
  // Otherwise it has been evicted, and its record_source may be another's by now.
  if (destination.open_one({spec, record.target_id, record.floor}).target) {
    destination.evict(spec.name, *spec.record_source);
  }
}

// Waits until `holds` for each one's stored record, which may be null.
void await_records(const SourceSetup& setup, const std::vector<Leftover>& leftovers,
                   StateStorage& destination, const auto& holds, std::string_view otherwise) {
  for (Backoff backoff(std::chrono::milliseconds(500));;) {
    const SourceRecord record = read_record(destination, setup);
    const auto waiting = std::ranges::find_if_not(leftovers, [&](const Leftover& leftover) {
      const auto stored = record.tables.find(key_of(leftover.record.spec));
      return holds(stored == record.tables.end() ? nullptr : &stored->second);
    });
    if (waiting == leftovers.end()) return;
    if (!backoff.pause(std::chrono::seconds(30))) {
      fail(Fault::kTransient, "{}: {}", waiting->record.spec.name.text(), otherwise);
    }
  }
}

}  // namespace

std::vector<Leftover> find_leftovers(const Config& config, const SourceSetup& setup,
                                     StateStorage& destination) {
  const SourceRecord record = read_record(destination, setup);
  postgres::Connection source(source_endpoint(setup, config.stream.timeout));
  require_own_database(source, setup, record);
  const Selection selection = read_selection(source, setup, record);
  std::vector<Leftover> leftovers;
  for (const auto& [key, table] : record.tables) {
    const auto refusal = std::ranges::find(selection.refused, key, &Refusal::key);
    if (selection.desired.contains(key) ||
        (refusal != selection.refused.end() && !refusal->skipped))
      continue;
    const bool dropped =
        source.query("SELECT FROM pg_class WHERE oid = $1", {std::to_string(table.shape.oid)})
            .empty();
    // A walferry that starts takes the copy of a table that was only renamed to its new name.
    const auto may_follow = [&, &stored = table](const auto& desired) {
      return !stored.stale && desired.second.shape.oid == stored.shape.oid &&
             !record.tables.contains(desired.first);
    };
    if (std::ranges::any_of(selection.desired, may_follow)) continue;
    leftovers.push_back({table, dropped, views_to_leave(setup, selection, table)});
  }
  return leftovers;
}

void prune(const Config& config, const SourceSetup& setup, const std::vector<Leftover>& leftovers,
           Destination& destination) {
  if (leftovers.empty()) return;
  const auto lock = lock_source(config, setup);
  if (!lock) {
    await_records(
        setup, leftovers, destination,
        [](const TableRecord* record) { return record == nullptr || record->stale; },
        "the running walferry still writes to it; if its configuration has changed, send it "
        "SIGHUP");
  }
  for (const Leftover& leftover : leftovers) drop_copy(leftover, destination);
  if (!lock) {
    await_records(
        setup, leftovers, destination, [](const TableRecord* record) { return record == nullptr; },
        "it is dropped, but the running walferry has yet to notice; see `walferry status`");
    return;
  }
  StateWriter writer(destination);
  StateStore(writer, setup.slot(), setup.owner())
      .write(each_of(leftovers, [&](const Leftover& leftover) {
        return erase_state(setup.slot(), key_of(leftover.record.spec));
      }));
}

}  // namespace walferry::admin
