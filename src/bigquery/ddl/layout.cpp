#include "bigquery/ddl/layout.h"

#include <algorithm>
#include <map>

#include "base/error.h"
#include "bigquery/ddl/compatibility.h"
#include "bigquery/ddl/names.h"
#include "bigquery/encoding/value.h"
#include "bigquery/ddl/view_sql.h"

namespace walferry::bigquery {
namespace {

constexpr std::size_t kClusteringLimit = 4;

const MemberColumn* column_with_id(const Layout& layout, ColumnId id) {
  const auto found = std::ranges::find(layout.columns, id, &MemberColumn::id);
  return found == layout.columns.end() ? nullptr : &*found;
}

const MemberColumn* column_named(const Layout& layout, const std::string& name) {
  const auto found = std::ranges::find(layout.columns, name, &MemberColumn::name);
  return found == layout.columns.end() ? nullptr : &*found;
}

ColumnId last_column(const TableSpec& spec) {
  return std::ranges::max(spec.columns, {}, &Column::id).id;
}

std::vector<std::string> fields_in_use(const Layout& layout) {
  std::vector<std::string> names;
  for (const MemberColumn& column : layout.columns) {
    if (!column.field.name.empty()) names.push_back(column.field.name);
    if (column.previous) names.push_back(column.previous->name);
  }
  return names;
}

// Retires the fields of `old` that `layout` has no use for, and gives each column that lacks a
// field one where the member has no values. Members share a field where they can.
void assign_fields(Layout& layout, const Layout& old, std::vector<Field>& fields) {
  std::vector<std::string> taken = fields_in_use(layout);
  layout.retired = old.retired;
  for (const std::string& name : fields_in_use(old)) {
    if (std::ranges::count(taken, name) == 0) layout.retired.push_back(name);
  }
  taken.insert(taken.end(), layout.retired.begin(), layout.retired.end());
  taken.emplace_back(kRecordSource);

  std::map<std::string, Field> existing;
  for (const Field& field : fields) existing.emplace(fold_case(field.name), field);
  for (MemberColumn& column : layout.columns) {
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
}

std::vector<std::string> clustering_for(const TableSpec& spec, const Layout& layout) {
  std::vector<std::string> names;
  if (spec.record_source) names.emplace_back(kRecordSource);
  for (const std::size_t position : spec.order_by.empty() ? spec.key : spec.order_by) {
    const Field& field = layout.columns[position].field;
    if (is_key_type(field.type) && names.size() < kClusteringLimit) names.push_back(field.name);
  }
  return names;
}

// A newcomer's key goes where the others have theirs.
void adopt_key(Layout& layout, const Layout& other) {
  for (std::size_t part = 0; part < layout.key.size(); ++part) {
    layout.columns[layout.key[part]].field = other.columns[other.key[part]].field;
  }
}

Generation new_generation(const TableSpec& spec, const TableName& table) {
  Generation generation{table, {member_for(spec)}};
  if (spec.record_source) generation.fields.push_back({kRecordSource, {Scalar::kString}});
  Layout& layout = generation.members.front().layout;
  assign_fields(layout, {}, generation.fields);
  generation.fields.push_back({kVersionField, {Scalar::kString}});
  generation.fields.push_back({kLastColumnField, {Scalar::kInt64}});
  generation.clustering = clustering_for(spec, layout);
  return generation;
}

// Lays the member out anew in the same table. Its rows stay readable wherever a column keeps its
// name and its type holds the old values.
void relay(Generation& generation, Member wanted) {
  Member* member = generation.find(wanted.record_source);
  const Layout old = member == nullptr ? Layout{} : member->layout;
  for (MemberColumn& column : wanted.layout.columns) {
    const MemberColumn* before = column_named(old, column.name);
    if (before == nullptr) continue;
    if (before->field.type == column.field.type) {
      column.field = before->field;
      column.previous = before->previous;
      if (before->id == column.id) column.backfill = before->backfill;
    } else if (common_type(*before, column) == column.field.type) {
      column.previous = before->field;
    }
  }
  adopt_key(wanted.layout, generation.members.front().layout);
  assign_fields(wanted.layout, old, generation.fields);
  if (member == nullptr) {
    generation.members.push_back(std::move(wanted));
  } else {
    member->layout = std::move(wanted.layout);
    member->leaving = false;
  }
}

// Whether a table of one source can be reloaded in place while readers keep all that they had.
bool fits_in_place(const Generation& live, const TableSpec& spec) {
  const Member wanted = member_for(spec);
  const Layout& old = live.members.front().layout;
  const bool keeps_columns = std::ranges::all_of(old.columns, [&](const MemberColumn& before) {
    const MemberColumn* column = column_named(wanted.layout, before.name);
    return column != nullptr && column->field.type == before.field.type;
  });
  if (!keeps_columns || !same_key(old, wanted.layout)) return false;
  Generation trial = live;
  relay(trial, wanted);
  return trial.fields.size() <= kFieldLimit &&
         clustering_for(spec, trial.members.front().layout) == live.clustering;
}

void discard_pending(Manifest& manifest) {
  if (manifest.pending) manifest.discarded.push_back(manifest.pending->table);
  manifest.pending.reset();
}

// The layout that shows the old rows as `to` has them; none if there is no such thing.
std::optional<Layout> evolved_layout(const Layout& old, const TableSpec& from,
                                     const TableSpec& to) {
  Layout layout = member_for(to).layout;
  for (std::size_t position = 0; position < layout.columns.size(); ++position) {
    MemberColumn& column = layout.columns[position];
    const Column& source = to.columns[position];
    if (const MemberColumn* before = column_with_id(old, column.id)) {
      if (before->field.type != column.field.type) return std::nullopt;
      column.field = before->field;
      column.previous = before->previous;
      column.backfill = before->backfill;
    } else if (std::ranges::count(from.columns, column.id, &Column::id) > 0) {
      return std::nullopt;
    } else if (source.backfill) {
      const auto constant = sql_constant(
          column.field.type, source.type.array ? Type{} : source.type, *source.backfill);
      // Old rows are told apart by having been written with lower ids only.
      if (!constant || column.id < last_column(from)) return std::nullopt;
      column.backfill = *constant;
    }
  }
  const auto key_field = [](const Layout& of) {
    return [&of](std::size_t position) { return of.columns[position].field; };
  };
  if (!std::ranges::equal(layout.key, old.key, {}, key_field(layout), key_field(old))) return {};
  return layout;
}

}  // namespace

TableName admit(Manifest& manifest, const TableSpec& spec, const TableName& fresh) {
  const Shape shape = spec.record_source ? Shape::kUnified : Shape::kSingle;
  if (manifest.empty()) {
    discard_pending(manifest);
    manifest.shape = shape;
    manifest.name = spec.name;
    manifest.hash_key = column_name(spec.hash_key);
    manifest.live = new_generation(spec, fresh);
    return fresh;
  }
  const Member wanted = member_for(spec);
  check_claim(manifest, shape, spec.name, wanted);
  Generation& live = manifest.live;
  const bool alone = live.members.size() == 1 && live.find(wanted.record_source) != nullptr;
  if (!alone && manifest.pending) {
    fail(Fault::kTransient, "{}: \"{}\" joins once the table's reload has ended", spec.name.text(),
         wanted.record_source);
  }
  check_fellows(spec.name, wanted, live.members);
  discard_pending(manifest);
  manifest.hash_key = column_name(spec.hash_key);
  if (shape == Shape::kSingle ? !fits_in_place(live, spec)
                              : !same_key(live.members.front().layout, wanted.layout)) {
    manifest.pending = new_generation(spec, fresh);
    return fresh;
  }
  relay(live, wanted);
  if (live.fields.size() > kFieldLimit) {
    fail(Fault::kConfig, "{}: its sources need more than BigQuery's {} columns; exclude some",
         spec.name.text(), kFieldLimit);
  }
  return live.table;
}

bool evolve(Manifest& manifest, const TableName& table, const TableSpec& from,
            const TableSpec& to) {
  if (manifest.live.table != table) return false;
  Generation next = manifest.live;
  Member* member = next.find(to.record_source.value_or(""));
  if (member == nullptr || member->leaving) return false;
  std::optional<Layout> layout = evolved_layout(member->layout, from, to);
  if (!layout) return false;
  assign_fields(*layout, member->layout, next.fields);
  if (next.fields.size() > kFieldLimit) return false;
  member->layout = std::move(*layout);
  check_fellows(to.name, *member, next.members);
  manifest.live = std::move(next);
  manifest.hash_key = column_name(to.hash_key);
  return true;
}

void publish(Manifest& manifest, const TableName& table, const TableSpec& spec, Version floor,
             std::int64_t now) {
  if (manifest.pending && manifest.pending->table == table) {
    manifest.discarded.push_back(manifest.live.table);
    manifest.live = *std::exchange(manifest.pending, {});
    manifest.live.replaced_at = now;
  }
  Generation& live = manifest.live;
  Member* member = live.table == table ? live.find(spec.record_source.value_or("")) : nullptr;
  if (member == nullptr || member->leaving) fail_as_gone(spec.name.text(), table);
  if (Floor& current = member->floor; floor > current.version) {
    if (current.version != Version{}) live.replaced_at = now;
    const Version in_effect = now < current.effective_at ? current.earlier : current.version;
    current =
        live.max_staleness == 0 ? Floor{floor} : Floor{floor, in_effect, now + live.max_staleness};
  }
  for (MemberColumn& column : member->layout.columns) {
    if (column.previous) member->layout.retired.push_back(std::exchange(column.previous, {})->name);
  }
  allow_staleness(manifest, table, spec, now);
}

void allow_staleness(Manifest& manifest, const TableName& table, const TableSpec& spec,
                     std::int64_t now) {
  Generation& live = manifest.live;
  if (live.table != table) return;
  if (live.max_staleness != 0 || now >= live.replaced_at + spec.max_staleness_seconds) {
    live.max_staleness = spec.max_staleness_seconds;
  }
}

void join_union(Manifest& manifest, const TableName& name, const std::string& hash_key,
                const std::string& record_source, const TableSpec& member) {
  TableSpec spec = member;
  spec.name = name;
  spec.record_source = record_source;
  spec.hash_key = hash_key;
  check_spec(spec, {});
  Member wanted = member_for(spec);
  wanted.view = view_name(member.name);
  for (MemberColumn& column : wanted.layout.columns) column.field.name = column.name;
  if (!manifest.empty()) check_claim(manifest, Shape::kUnion, name, wanted);
  check_fellows(name, wanted, manifest.live.members);
  manifest.shape = Shape::kUnion;
  manifest.name = name;
  manifest.hash_key = column_name(hash_key);
  if (Member* present = manifest.live.find(record_source)) {
    *present = std::move(wanted);
  } else {
    manifest.live.members.push_back(std::move(wanted));
  }
}

void remove_member(Manifest& manifest, const std::string& record_source) {
  if (manifest.shape == Shape::kSingle || manifest.live.find(record_source) == nullptr) return;
  std::erase_if(manifest.live.members,
                [&](const Member& member) { return member.record_source == record_source; });
  if (!manifest.empty() || manifest.shape == Shape::kUnion) return;
  discard_pending(manifest);
  manifest.discarded.push_back(std::exchange(manifest.live, {}).table);
}

TableDefinition define_table(Shape shape, const Generation& generation) {
  TableDefinition definition{generation.fields, {}, generation.clustering};
  if (shape == Shape::kUnified) definition.key.emplace_back(kRecordSource);
  const Layout& layout = generation.members.front().layout;
  for (const std::size_t position : layout.key) {
    definition.key.push_back(layout.columns[position].field.name);
  }
  return definition;
}

std::optional<RowFormat> row_format(const TableSpec& spec, const Member& member) {
  RowFormat format{{}, spec.record_source, last_column(spec)};
  for (std::size_t position = 0; position < spec.columns.size(); ++position) {
    const Column& column = spec.columns[position];
    const MemberColumn* stored = column_with_id(member.layout, column.id);
    const FieldType type = field_type(spec, position);
    if (stored == nullptr || stored->field.type != type) return std::nullopt;
    const Type source = column.type.array && !type.repeated ? Type{} : column.type;
    format.slots.push_back({stored->field, source, is_key(spec, position)});
  }
  return format;
}

}  // namespace walferry::bigquery
