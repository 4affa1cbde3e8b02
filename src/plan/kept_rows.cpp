#include "plan/kept_rows.h"

#include <algorithm>
#include <tuple>

#include "base/each_of.h"
#include "base/error.h"
#include "plan/schema_diff.h"

namespace walferry {
namespace {

bool has_leaves(const DesiredTable& desired) {
  return desired.shape.partitioned || desired.spec.has_child_column();
}

// The keys of a leaf mean something only while they are found in the same way.
void note_lost_leaves(TableRecord& record, const DesiredTable& desired) {
  if (record.shape.oid != desired.shape.oid ||
      record.spec.has_child_column() != desired.spec.has_child_column()) {
    record.lost.clear();
    return;
  }
  for (const auto& [oid, leaf] : record.shape.leaves) {
    if (!desired.shape.leaves.contains(oid)) record.lost.push_back(keys_of(record, oid));
  }
}

// The place in `from` of the same column, whatever has become of its values, or past the end.
std::size_t counterpart(const TableSpec& from, const Column& column, bool same_table) {
  // A key is often retyped by adding another column, which then takes over its name.
  const auto namesake = std::ranges::find(from.columns, column.name, &Column::name);
  if (!same_table || (column.locates && namesake != from.columns.end() && namesake->locates)) {
    return namesake - from.columns.begin();
  }
  return std::ranges::find(from.columns, column.id, &Column::id) - from.columns.begin();
}

[[noreturn]] void refuse_rows_without_key(const TableSpec& from, const Column& column,
                                          bool same_table) {
  const bool hashed_otherwise = counterpart(from, column, same_table) < from.columns.size();
  fail(Fault::kConfig,
       "the rows that {} keeps have no value for {}, {}; give the table another `name`, so that "
       "they stay where they are, or set `delete`, `truncate` and `drop_partition` to \"apply\" "
       "for one reload, which erases them",
       from.name.text(), column.name,
       hashed_otherwise ? "as it is in its key or its order, and is now hashed otherwise"
                        : "which is now in its key or its order");
}

// Whether each column stays where it is and as it is.
bool leaves_columns(const TableSpec& from, const TableSpec& to, bool same_table) {
  const auto typing = [](const TableSpec& spec) {
    return std::tie(spec.native_types, spec.native_arrays, spec.text_arrays);
  };
  const std::vector<std::size_t> places = match_columns(to, from, same_table);
  for (std::size_t at = 0; at < places.size(); ++at) {
    if (places[at] == to.columns.size()) return false;
    const Column& old = from.columns[at];
    const Column& now = to.columns[places[at]];
    if (old.name != now.name || old.type != now.type || old.type_override != now.type_override ||
        old.hashed != now.hashed) {
      return false;
    }
  }
  return typing(from) == typing(to);
}

}  // namespace

Keeps keeps_of(const TableRecord& record, const DesiredTable& desired) {
  Keeps keeps = desired.keeps;
  keeps.dropped = keeps.dropped && (record.kept.had_leaves || has_leaves(desired));
  return keeps;
}

bool note_kept_rows(TableRecord& record, const DesiredTable& desired, Version position) {
  const Keeps keeps = keeps_of(record, desired);
  KeptRecord& kept = record.kept;
  if (keeps.any() && record.stale) note_lost_leaves(record, desired);

  const auto& were = record.shape.leaves;
  const bool lost_one = std::ranges::any_of(
      were, [&](const auto& leaf) { return !desired.shape.leaves.contains(leaf.first); });
  std::map<postgres::Oid, Version> below;
  for (const auto& [oid, leaf] : desired.shape.leaves) {
    if (!keeps.truncated && !keeps.dropped) break;
    const auto was = were.find(oid);
    const auto noted = kept.below.find(oid);
    const bool is_new = was == were.end() || was->second.link != leaf.link;
    // Every TRUNCATE gives it a new file. A release that noted none may have kept rows too.
    const bool truncated =
        keeps.truncated && (is_new || noted == kept.below.end() || was->second.file != leaf.file);
    // The keys of a leaf that is gone pass to a new one, or to the default.
    const bool inherits = keeps.dropped && (is_new || (lost_one && leaf.is_default));
    below[oid] = noted == kept.below.end() ? Version{} : noted->second;
    if (truncated || inherits) below[oid] = std::max(below[oid], position);
  }
  const bool changed = below != kept.below || keeps.dropped != kept.had_leaves;
  kept.below = std::move(below);
  kept.had_leaves = keeps.dropped;
  return changed;
}

std::vector<std::size_t> match_columns(const TableSpec& from, const TableSpec& to,
                                       bool same_table) {
  return each_of(to.columns, [&](const Column& column) -> std::size_t {
    const std::size_t at = counterpart(from, column, same_table);
    if (at == from.columns.size()) return at;
    const Column& old = from.columns[at];
    return old.hashed == column.hashed || reads_back(old) ? at : from.columns.size();
  });
}

TableSpec with_room_for_kept_rows(TableSpec spec, const TableRecord& record, postgres::Oid source) {
  for (const KeptRecord::Earlier& earlier : record.kept.earlier) {
    const TableSpec& from = earlier.specs.front();
    const std::vector<std::size_t> places = match_columns(from, spec, earlier.source == source);
    for (std::size_t at = 0; at < places.size(); ++at) {
      Column& column = spec.columns[at];
      const Column* old = places[at] < from.columns.size() ? &from.columns[places[at]] : nullptr;
      if (!column.locates) {
        column.foreign_values =
            column.foreign_values ||
            (old != nullptr && (old->foreign_values || !reads_as(old->type, column.type)));
        column.nullable =
            column.nullable || old == nullptr || old->nullable || column.foreign_values;
      } else if (old == nullptr && !is_hidden(column.id)) {
        refuse_rows_without_key(from, column, earlier.source == source);
      }
    }
  }
  return spec;
}

std::optional<TableSpec> stash_for(const TableRecord& record, const TableSpec& spec,
                                   postgres::Oid source, const std::string& database,
                                   Lsn position) {
  const std::vector<KeptRecord::Earlier>& earlier = record.kept.earlier;
  if (earlier.empty() || !earlier.back().specs.front().record_source) return std::nullopt;
  const TableSpec& old = earlier.back().specs.front();
  if (leaves_columns(old, spec, earlier.back().source == source)) return std::nullopt;
  const std::size_t member =
      std::hash<std::string>()(old.name.text() + "/" + old.record_source.value_or(""));
  return as_stash(old, {database, fmt::format("_walferry_kept_{:x}_{:x}_{}", member, position,
                                              earlier.size())});
}

std::vector<Column> withdrawn_columns(const TableRecord& record, const DesiredTable& desired) {
  if (record.kept.earlier.empty()) return {};
  const KeptRecord::Earlier& stash = record.kept.earlier.back();
  if (!record.kept.stashes.contains(stash.specs.front().name)) return {};
  const bool same_table = stash.source == desired.shape.oid;
  std::vector<Column> columns = stash.specs.front().columns;
  std::erase_if(columns, [&](const Column& old) {
    const std::size_t at = counterpart(desired.spec, old, same_table);
    if (at < desired.spec.columns.size()) return desired.spec.columns[at].hashed == old.hashed;
    return same_table && !desired.shape.excluded.contains(old.id);
  });
  return columns;
}

TableSpec as_stash(TableSpec member, TableName name) {
  member.name = std::move(name);
  member.record_source.reset();
  member.hash_key.clear();
  member.partition_by.clear();
  member.fresh = member.clickpipes_columns = false;
  member.max_staleness_seconds = 0;
  for (Column& column : member.columns) {
    column.nullable = column.nullable || !column.locates;
    column.backfill.reset();
  }
  return member;
}

}  // namespace walferry
