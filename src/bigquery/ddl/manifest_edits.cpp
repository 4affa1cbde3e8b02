#include "bigquery/ddl/manifest_edits.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "base/each_of.h"
#include "base/error.h"
#include "bigquery/ddl/column_sql.h"
#include "bigquery/ddl/membership.h"
#include "bigquery/ddl/partitioning.h"
#include "bigquery/ddl/text_keys.h"
#include "bigquery/encoding/constant.h"
#include "bigquery/history/layout.h"
#include "model/column_diff.h"

namespace walferry::bigquery {
namespace {

constexpr std::size_t kClusteringLimit = 4;

// A plain numeric or bytea key agrees with text, which it was stored as at first. Its field does
// not.
void check_native_key(const TableName& name, const Member& wanted, const Member& present) {
  for (std::size_t part = 0; part < wanted.key.size(); ++part) {
    const MemberColumn& ours = wanted.columns[wanted.key[part]];
    const MemberColumn& theirs = present.columns[present.key[part]];
    const bool bytes = theirs.field.type.scalar == Scalar::kBytes;
    const bool alike =
        ours.field.type == theirs.field.type || ours.source_type == theirs.source_type;
    if (!theirs.mapping.was_text || (bytes ? alike : ours.number)) continue;
    fan_in::refuse_keys(
        name, wanted, key_text(wanted), present,
        fmt::format("{} in {}", bytes ? "a bytea" : "a number", quote_name(theirs.name)));
  }
}

const MemberColumn* column_named(const Member& member, const std::string& name) {
  const auto found = std::ranges::find(member.columns, name, &MemberColumn::name);
  return found == member.columns.end() ? nullptr : &*found;
}

ColumnId last_column(const TableSpec& spec) {
  return std::ranges::max(spec.columns, {}, &Column::id).id;
}

// Retires the fields of `old` that `member` has no use for, and gives each column that lacks a
// field one where it has no values. Members share a field where they can.
void assign_fields(Member& member, const Member& old, Generation& generation) {
  std::vector<Field>& fields = generation.fields;
  std::vector<std::string> taken = fields_in_use(member);
  member.retired = old.retired;
  for (const std::string& name : fields_in_use(old)) {
    if (std::ranges::count(taken, name) == 0) member.retired.push_back(name);
  }
  taken.insert(taken.end(), member.retired.begin(), member.retired.end());
  taken.emplace_back(kRecordSource);

  std::map<std::string, Field> existing;
  for (const Field& field : fields) existing.emplace(fold_case(field.name), field);
  for (const std::string& name : generation.dropped) {
    existing.emplace(fold_case(name), Field{name});
    taken.push_back(name);
  }
  for (MemberColumn& column : member.columns) {
    const std::string stem = plain_name(column.name);
    for (int attempt = 1; column.field.name.empty(); ++attempt) {
      const Field wanted{attempt == 1 ? stem : fmt::format("{}_{}", stem, attempt),
                         column.field.type};
      const auto [entry, is_new] = existing.emplace(fold_case(wanted.name), wanted);
      const Field& found = entry->second;
      if (is_new) fields.push_back(wanted);
      if (is_new || (found.type == wanted.type && std::ranges::count(taken, found.name) == 0)) {
        column.field = found;
        taken.push_back(found.name);
      }
    }
  }
  if (std::ranges::any_of(member.columns, &Mapping::exact, &MemberColumn::mapping) &&
      !existing.contains(kExactField)) {
    fields.push_back({kExactField, {Scalar::kJson}});
  }
}

std::vector<ColumnId> order_of(const TableSpec& spec) {
  return each_of(spec.order_by, [&](std::size_t position) { return spec.columns[position].id; });
}

bool has_exact_key(const Member& member) {
  return std::ranges::any_of(
      member.key, [&](std::size_t position) { return member.columns[position].mapping.exact; });
}

// The column goes on in the fields of `before`, whose rows stay as they are.
void take_over(MemberColumn& column, const MemberColumn& before) {
  column.field = before.field;
  column.previous = before.previous;
  if (before.id != column.id) return;
  column.backfill = before.backfill;
  column.exact_backfill = before.exact_backfill;
  column.since = before.since;
  column.former = before.former;
}

// Whether the column can be written to the field of `before`. The fields of a key stay as the table
// was made, whatever the typing of the members that come later.
bool can_take_over(const MemberColumn& column, const MemberColumn& before, bool key) {
  if (column.hashed != before.hashed) return false;
  if (key && key_type(column) == key_type(before)) return true;
  return column.field.type == before.field.type && column.mapping.srid == before.mapping.srid;
}

// Whether the view can give the values in the field of `before` to a column of another type.
bool can_convert(const MemberColumn& column, const MemberColumn& before) {
  if (column.hashed != before.hashed) return false;
  if (column.mapping.was_text && stored_as(before) == Storage{}) return true;
  return column.number && before.number && before.field.type.scalar < Scalar::kString &&
         column.field.type.scalar <= Scalar::kString;
}

// Whether the rows that a reload leaves in the table would still have their values.
bool keeps_values(const Member& old, const Member& wanted) {
  return std::ranges::all_of(wanted.columns, [&](const MemberColumn& column) {
    const MemberColumn* before = column_named(old, column.name);
    return before == nullptr || can_take_over(column, *before, false) ||
           can_convert(column, *before);
  });
}

bool has_same_key(const Member& one, const Member& other) {
  const auto storage_in = [](const Member& of) {
    return [&of](std::size_t position) { return stored_as(of.columns[position]); };
  };
  return key_text(one) == key_text(other) &&
         std::ranges::equal(one.key, other.key, {}, storage_in(one), storage_in(other));
}

std::vector<std::string> clustering_for(const TableSpec& spec, const Member& member) {
  std::vector<std::string> names;
  if (spec.record_source) names.emplace_back(kRecordSource);
  for (const std::size_t position : spec.order_by.empty() ? spec.key : spec.order_by) {
    const Field& field = member.columns[position].field;
    if (is_clustering_type(field.type) && names.size() < kClusteringLimit &&
        std::ranges::count(names, field.name) == 0) {
      names.push_back(field.name);
    }
  }
  return names;
}

Generation new_generation(const TableSpec& spec, const TableName& table) {
  Generation generation{table, {member_for(spec)}};
  if (spec.record_source) generation.fields.push_back({kRecordSource, {Scalar::kString}});
  assign_fields(generation.members.front(), {}, generation);
  if (has_exact_key(generation.members.front())) {
    generation.fields.push_back({kExactKeyField, {Scalar::kString}});
  }
  generation.fields.push_back({kVersionField, {Scalar::kString}});
  generation.fields.push_back({kLastColumnField, {Scalar::kInt64}});
  generation.clustering = clustering_for(spec, generation.members.front());
  generation.partitioning = partitioning_for(spec, generation.members.front());
  return generation;
}

// Gives the member the columns of `wanted` in the same table. Its rows stay readable wherever a
// column keeps its name and its type holds the old values.
void reassign(Generation& generation, Member wanted) {
  Member* member = find_member(generation.members, wanted.record_source);
  const Member old = member == nullptr ? Member{} : *member;
  for (MemberColumn& column : wanted.columns) {
    const MemberColumn* before = column_named(old, column.name);
    if (before == nullptr) continue;
    if (can_take_over(column, *before, false)) {
      take_over(column, *before);
    } else if (can_convert(column, *before)) {
      column.previous = before->field;
    }
  }
  // A newcomer's key goes where the others have theirs. An earlier member's rows must meet those
  // that replace them, so its key also keeps its form.
  const Member& first = generation.members.front();
  for (std::size_t part = 0; part < wanted.key.size(); ++part) {
    MemberColumn& column = wanted.columns[wanted.key[part]];
    const MemberColumn& shared = first.columns[first.key[part]];
    const Form form = (member == nullptr ? column : old.columns[old.key[part]]).mapping.form;
    column.field = shared.field;
    column.previous.reset();
    column.mapping = shared.mapping;
    column.mapping.form = form;
  }
  assign_fields(wanted, old, generation);
  wanted.floor = old.floor;
  (member != nullptr ? *member : generation.members.emplace_back()) = std::move(wanted);
}

bool is_partitioned_for(const Generation& generation, const TableSpec& spec) {
  const Member& member = *find_member(generation.members, spec.record_source.value_or(""));
  return partitioning_for(spec, member) == generation.partitioning;
}

// Whether a table of one source can be reloaded in place while readers keep all that they had.
bool fits_in_place(const Generation& live, const TableSpec& spec) {
  const Member wanted = member_for(spec);
  const Member& old = live.members.front();
  const bool keeps_columns = std::ranges::all_of(old.columns, [&](const MemberColumn& before) {
    const MemberColumn* column = column_named(wanted, before.name);
    return column != nullptr && stored_as(*column) == stored_as(before) &&
           column->hashed == before.hashed;
  });
  if (!keeps_columns || key_text(old) != key_text(wanted)) return false;
  Generation trial = live;
  reassign(trial, wanted);
  return trial.fields.size() <= kFieldLimit && is_partitioned_for(trial, spec);
}

// The same for the only member of a unified table, which has fields to spare for other types.
bool fits_alone(const Generation& live, const TableSpec& spec) {
  const Member wanted = member_for(spec);
  const Member& old = live.members.front();
  if (!has_same_key(old, wanted) || !keeps_values(old, wanted)) return false;
  Generation trial = live;
  reassign(trial, wanted);
  return is_partitioned_for(trial, spec);
}

// Members that all change a column's type would each wait for the others. So the columns that are
// outdated, and do not go with those of `wanted`, are left empty until their own reloads.
void take_out_outdated(Generation& generation, const Member& wanted) {
  for (Member& other : generation.members) {
    if (other.record_source == wanted.record_source) continue;
    for (std::size_t position = other.columns.size(); position-- > 0;) {
      const MemberColumn& theirs = other.columns[position];
      if (!theirs.outdated) continue;
      const auto ours = std::ranges::find(wanted.columns, matching_name(theirs), matching_name);
      if (ours == wanted.columns.end() || widened(*ours, theirs)) continue;
      other.retired.push_back(theirs.field.name);
      if (theirs.previous) other.retired.push_back(theirs.previous->name);
      other.columns.erase(other.columns.begin() + static_cast<std::ptrdiff_t>(position));
      for (std::size_t& part : other.key) part -= part > position ? 1 : 0;
    }
  }
}

// Gives the rows from before the column was added their value. False if the view cannot.
bool set_backfill(MemberColumn& column, const Column& source, ColumnId last_before) {
  // Without kExactField, a NULL array is an empty one in new rows as in old.
  if (!source.backfill && !column.mapping.exact) return true;
  const Cell text = source.backfill ? Cell(*source.backfill) : Cell();
  const auto constant =
      nearest_constant(column.field.type, source_type(source, stored_as(column)), text);
  if (!constant) return false;
  column.backfill = constant->sql;
  if (!constant->fits) {
    const auto exact = sql_constant({}, {}, text.value_or(kExactNull));
    if (!column.mapping.exact || !exact) return false;
    column.exact_backfill = *exact;
  }
  // Old rows are told apart by having been written with lower ids only.
  return column.id > last_before || (column.backfill.empty() && column.exact_backfill.empty());
}

// The member with its old rows shown as `to` has them; none if that cannot be. An added column has
// no field yet.
std::optional<Member> evolved(const Member& old, const TableSpec& from, const TableSpec& to) {
  Member member = member_for(to);
  member.owner = old.owner;
  member.retired = old.retired;
  member.floor = old.floor;
  member.history = old.history;
  const std::vector<ColumnChange> changes = diff_columns(from, to);
  for (std::size_t position = 0; position < member.columns.size(); ++position) {
    MemberColumn& column = member.columns[position];
    const Column& source = *changes[position].after;
    // An earlier try may have added it already.
    if (const MemberColumn* before = with_id(old.columns, column.id)) {
      const bool key = is_key(to, position);
      if (!can_take_over(column, *before, key)) return std::nullopt;
      take_over(column, *before);
      if (key) column.mapping = before->mapping;
    } else if (changes[position].before != nullptr ||
               !set_backfill(column, source, last_column(from))) {
      return std::nullopt;
    } else if (member.history) {
      column.since = ++member.history->layout;
    }
  }
  const auto key_field = [](const Member& of) {
    return [&of](std::size_t position) { return of.columns[position].field; };
  };
  if (!std::ranges::equal(member.key, old.key, {}, key_field(member), key_field(old))) return {};
  return member;
}

}  // namespace

TableName admit(Manifest& manifest, const TableSpec& asked, const TableName& fresh) {
  const TableSpec spec = with_text_keys(asked, manifest);
  const ViewKind kind = spec.record_source ? ViewKind::kUnified : ViewKind::kSingle;
  if (manifest.empty()) {
    manifest.discard_pending();
    manifest.kind = kind;
    manifest.name = spec.name;
    manifest.hash_key = column_name(spec.hash_key);
    manifest.live = new_generation(spec, fresh);
    return fresh;
  }
  const Member wanted = member_for(spec);
  check_claim(manifest, kind, spec.name, wanted);
  Generation& live = manifest.live;
  const bool alone =
      live.members.size() == 1 && find_member(live.members, wanted.record_source) != nullptr;
  if (!alone && manifest.pending) {
    fail(Fault::kTransient, "{}: \"{}\" joins once the table's reload has ended", spec.name.text(),
         wanted.record_source);
  }
  take_out_outdated(live, wanted);
  fan_in::check_agreement(spec.name, wanted, live.members);
  if (!alone) check_native_key(spec.name, wanted, live.members.front());
  manifest.discard_pending();
  manifest.hash_key = column_name(spec.hash_key);
  if (kind == ViewKind::kSingle ? !fits_in_place(live, spec) : alone && !fits_alone(live, spec)) {
    manifest.pending = new_generation(spec, fresh);
    return fresh;
  }
  reassign(live, wanted);
  const Member& member = *find_member(live.members, wanted.record_source);
  if (alone || !spec.order_by.empty()) live.clustering = clustering_for(spec, member);
  check_partitioning(spec, member, live);
  if (live.fields.size() > kFieldLimit) {
    fail(Fault::kConfig, "{}: its sources need more than BigQuery's {} columns; exclude some",
         spec.name.text(), kFieldLimit);
  }
  return live.table;
}

void note_outdated(Manifest& manifest, const TableSpec& spec) {
  const Member wanted = member_for(spec);
  Member* member = find_member(manifest.live.members, wanted.record_source);
  if (manifest.kind != ViewKind::kUnified || member == nullptr || member->owner != wanted.owner) {
    return;
  }
  for (std::size_t position = 0; position < member->columns.size(); ++position) {
    MemberColumn& column = member->columns[position];
    const MemberColumn* now = column_named(wanted, column.name);
    column.outdated = std::ranges::count(member->key, position) == 0 &&
                      (now == nullptr || shown_type(*now) != shown_type(column));
  }
}

TableName admit_history(Manifest& manifest, const TableSpec& spec, const TableName& fresh,
                        const TableName& announcements) {
  Member wanted = member_for(with_text_keys(spec, manifest));
  Generation& live = manifest.live;
  if (manifest.empty()) {
    manifest.kind = ViewKind::kHistory;
    manifest.name = spec.name;
    live = {.table = fresh, .fields = history_fields()};
    live.members.push_back({.history = MemberHistory{.table = fresh}});
  } else {
    check_claim(manifest, ViewKind::kHistory, spec.name, wanted);
  }
  const Member old = live.members.front();
  succeed(wanted, old, spec.history);
  assign_fields(wanted, old, live);
  note_key(wanted, old);
  wanted.history->announcements = announcements;
  live.clustering = clustering_for(spec, wanted);
  live.members.front() = std::move(wanted);
  return live.table;
}

bool evolve(Manifest& manifest, const TableName& table, const TableSpec& from,
            const TableSpec& to) {
  const Member* old = manifest.writer(table, to);
  std::optional<Member> member = old == nullptr ? std::nullopt : evolved(*old, from, to);
  if (!member) return false;
  Generation& generation = *manifest.find(table);
  Generation wider{.fields = generation.fields, .dropped = generation.dropped};
  assign_fields(*member, *old, wider);
  if (wider.fields.size() > kFieldLimit) return false;
  fan_in::check_agreement(to.name, *member, generation.members);
  generation.fields = std::move(wider.fields);
  if (member->history || order_of(from) != order_of(to)) {
    generation.clustering = clustering_for(to, *member);
  }
  *find_member(generation.members, old->record_source) = std::move(*member);
  // Rows may flow again before the next `expose`, and a move would then lack them.
  if (manifest.is_moving()) manifest.discard_pending();
  manifest.name = to.name;
  manifest.hash_key = column_name(to.hash_key);
  return true;
}

bool is_evolved(const Manifest& manifest, const TableName& table, const TableSpec& spec) {
  const Member* member = manifest.writer(table, spec);
  return member != nullptr && evolved(*member, spec, spec) == *member &&
         manifest.name == spec.name && manifest.hash_key == column_name(spec.hash_key);
}

TableDefinition define_table(ViewKind kind, const Generation& generation) {
  TableDefinition definition{
      generation.fields, {}, generation.clustering, {}, generation.partitioning};
  if (kind == ViewKind::kHistory) {
    definition.partitioning = {std::string(kValidFrom), "DAY"};
    return definition;
  }
  if (kind == ViewKind::kUnified) definition.key.emplace_back(kRecordSource);
  const Member& member = generation.members.front();
  for (const std::size_t position : member.key) {
    definition.key.push_back(member.columns[position].field.name);
  }
  if (has_exact_key(member)) definition.key.emplace_back(kExactKeyField);
  return definition;
}

std::optional<RowFormat> row_format(const TableSpec& spec, const Member& member) {
  RowFormat format{{},
                   spec.record_source,
                   member.history ? member.history->layout : last_column(spec),
                   member.history.has_value()};
  const Member wanted = member_for(spec);
  for (std::size_t position = 0; position < spec.columns.size(); ++position) {
    const Column& column = spec.columns[position];
    const MemberColumn* stored = with_id(member.columns, column.id);
    const bool key = is_key(spec, position);
    if (stored == nullptr || !can_take_over(wanted.columns[position], *stored, key)) return {};
    format.slots.push_back(
        {stored->field, source_type(column, stored_as(*stored)), key, stored->mapping.exact});
  }
  return format;
}

}  // namespace walferry::bigquery
