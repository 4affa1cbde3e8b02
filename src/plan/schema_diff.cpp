#include "plan/schema_diff.h"
#include "model/column_diff.h"
#include "model/typing.h"
#include "plan/kept_rows.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <utility>

#include "base/each_of.h"

namespace walferry {
namespace {

using Reason = std::optional<std::string>;

template <typename Value>
Value entry_or_empty(const std::map<ColumnId, Value>& map, ColumnId id) {
  const auto found = map.find(id);
  return found == map.end() ? Value{} : found->second;
}

std::vector<ColumnId> ids_at(const TableSpec& spec, const std::vector<std::size_t>& places) {
  return each_of(places, [&](std::size_t place) { return spec.columns[place].id; });
}

Reason table_change(const TableRecord& state, const DesiredTable& desired) {
  const TableSpec& from = state.spec;
  const TableSpec to = typed_like(from, desired.spec);
  if (state.shape.oid != desired.shape.oid || from.history != to.history)
    return "another table has taken its name";
  if (state.shape.method != desired.shape.method) {
    return fmt::format("its method has changed to {}", method_name(desired.shape.method));
  }
  if (from.has_child_column() != to.has_child_column()) {
    return "the rows of its inheritance children have come or gone";
  }
  if (state.shape.membership != desired.shape.membership) return "its publication changed";
  if (state.shape.key_stamp != desired.shape.key_stamp ||
      ids_at(from, from.key) != ids_at(to, to.key)) {
    return "its key changed";
  }
  if ((!desired.free_layout && ids_at(from, from.order_by) != ids_at(to, to.order_by)) ||
      from.partition_by != to.partition_by || from.hash_key != to.hash_key ||
      has_native_arrays(from) != has_native_arrays(to) ||
      from.clickpipes_columns != to.clickpipes_columns ||
      from.max_staleness_seconds != to.max_staleness_seconds) {
    return "its settings changed";
  }
  return std::nullopt;
}

// Whether a leaf may have lost or changed rows without a word in the stream.
bool leaf_changed(const Shape& from, postgres::Oid oid, const DesiredTable& desired) {
  const LeafShape& leaf = from.leaves.at(oid);
  const auto now = desired.shape.leaves.find(oid);
  if (now == desired.shape.leaves.end() || now->second.link != leaf.link ||
      now->second.polled != leaf.polled) {
    return true;
  }
  // With its columns untouched, only TRUNCATE and the likes of VACUUM FULL give it a new file.
  return now->second.file != leaf.file && (from.column_stamp != desired.shape.column_stamp ||
                                           (!desired.keeps.truncated && !desired.truncates_arrive));
}

// For a load from one snapshot, to which a new file is empty. The load also stands in for all the
// commits that its snapshot sees, so it must know every leaf and column that they wrote to.
bool spoils_load(const TableRecord& state, const Shape& now) {
  const Shape& was = state.shape;
  const auto has_new_file = [&](const auto& leaf) {
    const auto same = now.leaves.find(leaf.first);
    return same == now.leaves.end() || same->second.file != leaf.second.file;
  };
  const bool has_grown =
      now.leaves.size() != was.leaves.size() || now.last_column != was.last_column;
  return std::ranges::any_of(was.leaves, has_new_file) ||
         (has_grown && was.streams_without_key() && !state.load->looked_since_snapshot);
}

// The stream brings all the rows of a leaf that has been a partition from the start.
bool born_here(const Shape& shape, postgres::Oid oid) {
  const LeafShape& leaf = shape.leaves.at(oid);
  return shape.partitioned && leaf.attached_by == 0 && leaf.file == oid &&
         std::ranges::count(leaf.link, '/') == 1;
}

// With no key, a leaf cannot be loaded by itself. But a watch finds the rows of a new leaf that is
// polled.
Reason keyless_storage_change(const Shape& from, const DesiredTable& desired) {
  for (const auto& [oid, leaf] : from.leaves) {
    if (leaf_changed(from, oid, desired)) return "it was truncated or rewritten, or lost a leaf";
  }
  for (const auto& [oid, leaf] : desired.shape.leaves) {
    if (!from.leaves.contains(oid) && !leaf.polled && !born_here(desired.shape, oid)) {
      return "it has a new leaf";
    }
  }
  return std::nullopt;
}

bool has_other_leaves(const Shape& from, const DesiredTable& desired) {
  const auto changed = [&](const auto& leaf) { return leaf_changed(from, leaf.first, desired); };
  return from.leaves.size() != desired.shape.leaves.size() ||
         std::ranges::any_of(from.leaves, changed);
}

// While some leaf is untouched, the others are loaded and cleared by themselves; see `take_up`.
Reason storage_change(const Shape& from, const DesiredTable& desired) {
  if (from.method != Method::kKey) return keyless_storage_change(from, desired);
  if (desired.partitioned_by_hashed && has_other_leaves(from, desired)) {
    return "its partitions changed, and they go by a hashed column";
  }
  std::size_t changed = 0;
  for (const auto& [oid, leaf] : from.leaves) {
    if (!leaf_changed(from, oid, desired)) continue;
    const auto now = desired.shape.leaves.find(oid);
    const bool lost = now == desired.shape.leaves.end() || now->second.link != leaf.link;
    if (lost && from.partitioned && !leaf.keys.exact &&
        reloads_to_check_keys(desired.spec, desired.keeps)) {
      return "it lost a partition whose keys are hashed, and lie within no bounds";
    }
    // The stored checksum is of all the polled leaves together.
    if (leaf.polled || (now != desired.shape.leaves.end() && now->second.polled)) {
      return "a child that the stream does not carry was removed, rewritten or published";
    }
    ++changed;
  }
  if (changed == 0 || changed < from.leaves.size()) return std::nullopt;
  return from.column_stamp != desired.shape.column_stamp ? "its rows were rewritten"
                                                         : "it was truncated or rewritten";
}

void adopt_leaves(TableRecord& state, const DesiredTable& desired, Lsn position) {
  std::set<postgres::Oid> unloaded(state.unloaded_leaves.begin(), state.unloaded_leaves.end());
  for (const auto& [oid, leaf] : state.shape.leaves) {
    if (!leaf_changed(state.shape, oid, desired)) continue;
    const auto now = desired.shape.leaves.find(oid);
    const bool gone = now == desired.shape.leaves.end();
    const bool relinked = !gone && now->second.link != leaf.link;
    if (gone || (relinked && !desired.keeps.any())) state.lost.push_back(keys_of(state, oid));
    if (gone) {
      unloaded.erase(oid);
    } else {
      unloaded.insert(oid);
    }
  }
  for (const auto& [oid, leaf] : desired.shape.leaves) {
    if (state.shape.leaves.contains(oid)) continue;
    // A load would leave a gap in a history.
    if (state.spec.history == 0 || !born_here(desired.shape, oid)) unloaded.insert(oid);
    state.recent_leaves[oid] = position;
  }
  state.unloaded_leaves.assign(unloaded.begin(), unloaded.end());
}

// Whether every value stays as it is, given that PostgreSQL has not rewritten the table. It would
// have for anything but more room.
bool keeps_values(const Type& from, const Type& to) {
  constexpr std::array kSized = {Kind::kText, Kind::kNumeric, Kind::kTime, Kind::kTimestamp,
                                 Kind::kTimestampTz};
  return from.kind == to.kind && !from.array && !to.array &&
         std::ranges::count(kSized, to.kind) != 0;
}

// The same for a hashed column, whose spec does not say what its type is at the source.
bool keeps_text(postgres::Oid from, postgres::Oid to) {
  constexpr std::array<postgres::Oid, 2> kTextAndVarchar = {25, 1043};
  return std::ranges::count(kTextAndVarchar, from) != 0 &&
         std::ranges::count(kTextAndVarchar, to) != 0;
}

// It comes before any other reason, so that the log says why the stored values are replaced.
Reason hashing_change(const TableRecord& state, const DesiredTable& desired) {
  if (state.shape.oid != desired.shape.oid) return std::nullopt;
  for (const auto& [old, column] : diff_columns(state.spec, desired.spec)) {
    if (old == nullptr || column == nullptr || old->hashed == column->hashed) continue;
    if (old->hashed.empty()) return fmt::format("the column {} is to be hashed", column->name);
    if (!column->hashed.empty()) return "hash_secret has changed";
    return fmt::format("the column {} is no longer hashed", column->name);
  }
  return std::nullopt;
}

// The stream tells columns apart by name alone.
Reason reused_name(const TableRecord& state, const DesiredTable& desired) {
  const auto reuses = [](const auto& earlier, const auto& now) -> Reason {
    for (const auto& column : now) {
      for (const auto& old : earlier) {
        if (old.name == column.name && old.id != column.id) {
          return fmt::format("the name {} passed to another column", column.name);
        }
      }
    }
    return std::nullopt;
  };
  const auto& attributes = desired.shape.layout.attributes;
  for (const Layout& layout : state.earlier_layouts) {
    if (Reason reason = reuses(layout.attributes, attributes)) return reason;
  }
  if (Reason reason = reuses(state.shape.layout.attributes, attributes)) return reason;
  for (const std::optional<TableSpec>* spec : {&state.altering_from, &state.altering_to}) {
    if (!*spec) continue;
    if (Reason reason = reuses((*spec)->columns, desired.spec.columns)) return reason;
  }
  return reuses(state.spec.columns, desired.spec.columns);
}

// Between two looks, a column that is gone now may have had the name of one that is new, and rows
// in the stream would then pass for having the new one.
Reason unseen_namesake(const Shape& from, const Shape& to) {
  const auto& attributes = to.layout.attributes;
  const auto is_new = [&](const Layout::Attribute& column) { return column.id > from.last_column; };
  const auto added = std::ranges::count_if(attributes, is_new);
  const bool came_and_went = added > 0 && added != to.last_column - from.last_column;
  const bool replaced = std::ranges::any_of(from.layout.attributes, [&](const auto& old) {
    return with_id(attributes, old.id) == nullptr &&
           std::ranges::any_of(attributes, [&](const auto& column) {
             return is_new(column) && column.type == old.type && column.modifier == old.modifier;
           });
  });
  if (came_and_went || replaced) return "columns were both dropped and added";
  return std::nullopt;
}

Reason column_change(const TableRecord& state, const DesiredTable& desired,
                     const ColumnChange& change) {
  const Column* old = change.before;
  if (change.after == nullptr) {
    if (state.shape.method == Method::kMultiset) {
      return fmt::format("its rows are found by their values, and {} is gone", old->name);
    }
    if (!desired.drop_keeps_values || !desired.shape.excluded.contains(old->id))
      return std::nullopt;
    return fmt::format("the stored values of the excluded column {} must go", old->name);
  }
  const Column& column = *change.after;
  if (is_hidden(column.id)) return std::nullopt;
  if (old == nullptr) {
    const std::string& name = with_id(desired.shape.layout.attributes, column.id)->name;
    const bool from_child = std::ranges::any_of(state.shape.leaves, [&](const auto& leaf) {
      return leaf.second.own_columns.contains(name);
    });
    if (column.id > state.shape.last_column && !desired.uncertain_backfills.contains(column.id) &&
        !from_child) {
      return std::nullopt;
    }
    return fmt::format("the column {} came with values of its own", column.name);
  }
  const Layout::Attribute& before = *with_id(state.shape.layout.attributes, column.id);
  const Layout::Attribute& after = *with_id(desired.shape.layout.attributes, column.id);

  const bool same_type = before.type == after.type && before.modifier == after.modifier;
  const bool same_form = !state.spec.native_types || (old->type.form == column.type.form &&
                                                      old->type.modifier == column.type.modifier);
  // An array of an enum has nothing inside it but the labels, which may grow.
  const bool same_inside = (column.type.array && state.shape.labels.contains(column.id)) ||
                           entry_or_empty(state.shape.inner_types, column.id) ==
                               entry_or_empty(desired.shape.inner_types, column.id);
  const bool same_values = column.hashed.empty() ? keeps_values(old->type, column.type) && same_form
                                                 : keeps_text(before.type, after.type);
  if (!(same_type || same_values) || old->type_override != column.type_override || !same_inside) {
    return fmt::format("the type of {} changed", column.name);
  }
  if (!std::ranges::includes(entry_or_empty(desired.shape.labels, column.id),
                             entry_or_empty(state.shape.labels, column.id))) {
    return fmt::format("an enum label of {} was renamed", column.name);
  }
  return std::nullopt;
}

// The spec that plain DDL leads to. Rows that are there, or still in the stream, may hold NULL
// where the source no longer does, and a backfill never changes.
TableSpec spec_after_ddl(const TableSpec& from, const TableSpec& wanted) {
  TableSpec to = typed_like(from, wanted);
  for (Column& column : to.columns) {
    if (const Column* old = with_id(from.columns, column.id)) {
      column.nullable = column.nullable || old->nullable;
      column.backfill = old->hashed == column.hashed ? old->backfill : std::nullopt;
      column.foreign_values = old->foreign_values;
    } else {
      column.nullable = column.nullable || !column.backfill;
    }
  }
  return to;
}

}  // namespace

std::optional<std::string> reason_to_reload(const TableRecord& state, const DesiredTable& desired) {
  if (Reason reason = hashing_change(state, desired)) return reason;
  if (Reason reason = table_change(state, desired)) return reason;
  if (Reason reason = storage_change(state.shape, desired)) return reason;
  if (Reason reason = reused_name(state, desired)) return reason;
  if (Reason reason = unseen_namesake(state.shape, desired.shape)) return reason;
  if (state.load && state.spec.keyless() && spoils_load(state, desired.shape)) {
    return "it changed while it was being loaded";
  }
  for (const ColumnChange& change : diff_columns(state.spec, desired.spec)) {
    if (Reason reason = column_change(state, desired, change)) return reason;
  }
  return std::nullopt;
}

postgres::KeyRegion keys_of(const TableRecord& state, postgres::Oid leaf) {
  if (!state.spec.has_child_column()) return state.shape.leaves.at(leaf).keys;
  return {{{kChildColumn, {std::to_string(leaf)}}}, true};
}

bool is_up_to_date(const TableRecord& state, const DesiredTable& desired) {
  TableRecord next = state;
  if (state.stale || reason_to_reload(state, desired)) return false;
  take_up(next, desired, 0);
  // A new file may stand for a TRUNCATE that the stream has yet to bring.
  const auto file = [](const auto& leaf) { return leaf.second.file; };
  return std::ranges::equal(state.shape.leaves, next.shape.leaves, {}, file, file) && !next.load &&
         !next.altering_from && !next.unexposed && next.truncations.empty() &&
         next.unloaded_leaves.empty() && next.lost.empty();
}

bool reloads_to_check_keys(const TableSpec& spec, Keeps keeps) {
  return !keeps.any() && std::ranges::any_of(spec.columns, [](const Column& column) {
    return column.locates && !column.hashed.empty();
  });
}

bool takes_older_changes(const TableRecord& state, const DesiredTable& desired) {
  const auto takes = [&](const Column& column) {
    const Column* old = with_id(state.spec.columns, column.id);
    // They may be all that is left of rows to keep, for which the table then makes room.
    if (!column.locates && keeps_of(state, desired).any()) return true;
    if (old == nullptr) return column.nullable;
    // Row hashes and earlier versions would not fit them.
    if (old->hashed != column.hashed && !keeps_of(state, desired).any()) return false;
    return reads_as(old->type, column.type) && old->locates == column.locates &&
           (column.nullable || !old->nullable);
  };
  // A reload forgets the backfills. After that or a dropped column, a row has another hash.
  const auto keeps_hash = [&](const Column& column) {
    return !column.backfill && with_id(desired.spec.columns, column.id) != nullptr;
  };
  if (state.shape.method == Method::kMultiset &&
      !std::ranges::all_of(state.spec.columns, keeps_hash)) {
    return false;
  }
  return state.shape.oid == desired.shape.oid &&
         ids_at(state.spec, state.spec.key) == ids_at(desired.spec, desired.spec.key) &&
         std::ranges::all_of(desired.spec.columns, takes) && !reused_name(state, desired) &&
         !unseen_namesake(state.shape, desired.shape);
}

bool reads_as(const Type& from, const Type& to) {
  constexpr std::array kWidening = {Kind::kInt16, Kind::kInt32, Kind::kInt64, Kind::kNumeric};
  const auto* narrow = std::ranges::find(kWidening, from.kind);
  const bool wider = std::find(narrow, kWidening.end(), to.kind) != kWidening.end() ||
                     (from.kind == Kind::kFloat32 && to.kind == Kind::kFloat64);
  const bool any_text = to.kind == Kind::kText && !to.array;
  return any_text || (from.array == to.array && (from.kind == to.kind || wider));
}

bool needs_ddl(const TableRecord& state, const DesiredTable& desired) {
  return spec_after_ddl(state.spec, desired.spec) != state.spec;
}

bool take_up(TableRecord& state, const DesiredTable& desired, Lsn position) {
  TableSpec spec = spec_after_ddl(state.spec, desired.spec);
  const bool noted = note_kept_rows(state, desired, Version::at(state.epoch, position));
  if (spec == state.spec && desired.shape == state.shape &&
      desired.source_table == state.source_table) {
    return noted;
  }
  if (desired.shape.layout != state.shape.layout) {
    state.earlier_layouts.push_back({state.shape.layout.attributes, position});
    // Columns that were added one after another may have had rows written in between.
    constexpr int kMostSteps = 32;
    const auto& now = desired.shape.layout.attributes;
    const auto added =
        std::ranges::upper_bound(now, state.shape.last_column, {}, &Layout::Attribute::id);
    for (int step = 1; step < now.end() - added && step <= kMostSteps; ++step) {
      state.earlier_layouts.push_back({{now.begin(), added + step}, position});
    }
  }
  // A reload that is yet to begin does all of this its own way.
  if (!state.stale && !state.spec.keyless()) adopt_leaves(state, desired, position);
  if (!state.stale && spec != state.spec && !state.altering_from) state.altering_from = state.spec;
  state.spec = std::move(spec);
  state.shape = desired.shape;
  state.source_table = desired.source_table;
  return true;
}

}  // namespace walferry
