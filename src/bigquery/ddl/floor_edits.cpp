#include "bigquery/ddl/floor_edits.h"

#include <algorithm>
#include <utility>

namespace walferry::bigquery {

void expose_table(Manifest& manifest, const TableName& table, const TableSpec& spec, Floor floor,
                  std::int64_t now) {
  if (manifest.pending && manifest.pending->table == table) {
    if (manifest.has_table()) manifest.discarded.push_back(manifest.live.table);
    manifest.live = *std::exchange(manifest.pending, {});
    manifest.live.replaced_at = now;
  }
  if (manifest.writer(table, spec) == nullptr) fail_as_gone(spec.name.text(), table);
  Member& member = *find_member(manifest.live.members, spec.record_source.value_or(""));
  if (floor.version > member.floor.version) {
    member.floor = floor;
    // A stale answer would have the rows that are now hidden, and lack those that replace them.
    if (!floor.swept) end_staleness(manifest.live, now);
  }
  for (MemberColumn& column : member.columns) {
    if (column.previous) member.retired.push_back(std::exchange(column.previous, {})->name);
  }
  allow_staleness(manifest, table, spec, now);
}

void note_swept(Generation& generation, const std::string& record_source, Version floor,
                std::int64_t now) {
  Member* member = find_member(generation.members, record_source);
  if (member == nullptr || member->floor != Floor{floor}) return;
  member->floor.swept = true;
  // A stale answer could lack the deletes.
  end_staleness(generation, now);
}

void end_staleness(Generation& generation, std::int64_t now) {
  generation.max_staleness = 0;
  generation.replaced_at = now;
}

bool is_staleness_due(const Manifest& manifest, const TableName& table, const TableSpec& spec,
                      std::int64_t now) {
  const Generation& live = manifest.live;
  return manifest.find(table) == &live && !manifest.is_history() && live.max_staleness == 0 &&
         spec.max_staleness_seconds != 0 && now >= live.replaced_at + spec.max_staleness_seconds;
}

void allow_staleness(Manifest& manifest, const TableName& table, const TableSpec& spec,
                     std::int64_t now) {
  Generation& live = manifest.live;
  if (is_staleness_due(manifest, table, spec, now) ||
      (manifest.find(table) == &live && live.max_staleness != 0)) {
    live.max_staleness = spec.max_staleness_seconds;
  }
}

void begin_move(Manifest& manifest, const TableName& fresh) {
  const Generation& live = manifest.live;
  Member member = live.members.front();
  member.floor.swept = true;
  member.retired.clear();
  if (manifest.is_moving() && manifest.pending->members.front() == member) return;
  manifest.discard_pending();
  const std::vector<std::string> used = fields_in_use(member);
  std::vector<Field> fields = live.fields;
  std::erase_if(fields, [&](const Field& field) {
    return !field.name.starts_with('_') && std::ranges::count(used, field.name) == 0;
  });
  manifest.pending = Generation{.table = fresh,
                                .members = {std::move(member)},
                                .clustering = live.clustering,
                                .fields = std::move(fields),
                                .partitioning = live.partitioning,
                                .origin = live.id()};
}

}  // namespace walferry::bigquery
