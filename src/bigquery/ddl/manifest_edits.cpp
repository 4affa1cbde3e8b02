#include "bigquery/ddl/manifest_edits.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>

#include "base/error.h"
#include "model/column_diff.h"

namespace walferry::bigquery {
namespace {

constexpr std::size_t kClusteringLimit = 4;
// For a table under CDC.
constexpr std::size_t kFieldLimit = 2000;
constexpr std::size_t kKeyLimit = 16;
// record_source, the version and the last column.
constexpr std::size_t kOwnFields = 3;

void check_names(const TableSpec& spec) {
  std::vector<std::string> names = column_names(spec);
  if (spec.record_source) names.emplace_back(kRecordSource);
  if (!spec.hash_key.empty()) names.push_back(column_name(spec.hash_key));
  std::set<std::string> seen;
  for (const std::string& name : names) {
    if (!seen.insert(fold_case(name)).second) {
      fail(Fault::kConfig, "{}: two columns would be called \"{}\"; rename one with column_names",
           spec.name.text(), name);
    }
  }
}

// What becomes of the values that `type` cannot hold; empty if it holds them all.
std::string_view possible_loss(FieldType type, const Column& column) {
  const Kind kind = column.type.kind;
  if (type.repeated) return "it keeps no NULL and only one dimension";
  const bool narrowed = !column.type_override.empty() && is_exact_number(kind);
  switch (type.scalar) {
    case Scalar::kInt64:
    case Scalar::kNumeric:
    case Scalar::kBigNumeric:
      if (narrowed) return "surplus digits are rounded, and what does not fit becomes NULL";
      return kind == Kind::kNumeric ? "NaN becomes NULL" : "";
    case Scalar::kFloat64: return narrowed ? "surplus digits are rounded" : "";
    case Scalar::kDate:
    case Scalar::kDateTime:
    case Scalar::kTimestamp: return "values outside the years 1 to 9999 are clamped";
    case Scalar::kTime: return "24:00:00 becomes 23:59:59.999999";
    case Scalar::kJson: return "numbers with too many digits are rounded";
    default: return "";
  }
}

// The spec's columns with their names and types, but with no fields yet.
Member member_for(const TableSpec& spec) {
  Member member{spec.record_source.value_or(""), spec.owner, {}, spec.key};
  const std::vector<std::string> names = column_names(spec);
  for (std::size_t position = 0; position < names.size(); ++position) {
    const Column& column = spec.columns[position];
    const bool number = is_exact_number(column.type.kind) && !column.type.array;
    member.columns.push_back(
        {column.id, names[position], column.type.name, number, {"", field_type(spec, position)}});
  }
  return member;
}

// That `wanted` may write under a name that has a manifest.
void check_claim(const Manifest& manifest, ViewKind kind, const TableName& name,
                 const Member& wanted) {
  const std::string view = view_name(name).text();
  if (manifest.name != name) {
    fail(Fault::kConfig, "{} and {} would both be {} in BigQuery; give one another name",
         manifest.name.text(), name.text(), view);
  }
  if (manifest.kind != kind) {
    fail(Fault::kConfig,
         "{} is already another kind of copy; drop that view, or choose another name", view);
  }
  const Member* present = find_member(manifest.live.members, wanted.record_source);
  if (kind != ViewKind::kSingle) {
    fan_in::check_owner(name, wanted, present);
  } else if (present != nullptr && present->owner != wanted.owner) {
    fail(Fault::kConfig, "{} is written by {}, not by {}; choose another name", view,
         present->owner, wanted.owner);
  }
}

const MemberColumn* column_named(const Member& member, const std::string& name) {
  const auto found = std::ranges::find(member.columns, name, &MemberColumn::name);
  return found == member.columns.end() ? nullptr : &*found;
}

ColumnId last_column(const TableSpec& spec) {
  return std::ranges::max(spec.columns, {}, &Column::id).id;
}

std::vector<std::string> fields_in_use(const Member& member) {
  std::vector<std::string> names;
  for (const MemberColumn& column : member.columns) {
    if (!column.field.name.empty()) names.push_back(column.field.name);
    if (column.previous) names.push_back(column.previous->name);
  }
  return names;
}

// Retires the fields of `old` that `member` has no use for, and gives each column that lacks a
// field one where it has no values. Members share a field where they can.
void assign_fields(Member& member, const Member& old, std::vector<Field>& fields) {
  std::vector<std::string> taken = fields_in_use(member);
  member.retired = old.retired;
  for (const std::string& name : fields_in_use(old)) {
    if (std::ranges::count(taken, name) == 0) member.retired.push_back(name);
  }
  taken.insert(taken.end(), member.retired.begin(), member.retired.end());
  taken.emplace_back(kRecordSource);

  std::map<std::string, Field> existing;
  for (const Field& field : fields) existing.emplace(fold_case(field.name), field);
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
}

std::vector<std::string> clustering_for(const TableSpec& spec, const Member& member) {
  std::vector<std::string> names;
  if (spec.record_source) names.emplace_back(kRecordSource);
  for (const std::size_t position : spec.order_by.empty() ? spec.key : spec.order_by) {
    const Field& field = member.columns[position].field;
    if (is_key_type(field.type) && names.size() < kClusteringLimit) names.push_back(field.name);
  }
  return names;
}

Generation new_generation(const TableSpec& spec, const TableName& table) {
  Generation generation{table, {member_for(spec)}};
  if (spec.record_source) generation.fields.push_back({kRecordSource, {Scalar::kString}});
  assign_fields(generation.members.front(), {}, generation.fields);
  generation.fields.push_back({kVersionField, {Scalar::kString}});
  generation.fields.push_back({kLastColumnField, {Scalar::kInt64}});
  generation.clustering = clustering_for(spec, generation.members.front());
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
    if (before->field.type == column.field.type) {
      column.field = before->field;
      column.previous = before->previous;
      if (before->id == column.id) column.backfill = before->backfill;
    } else if (widened(column, *before) == column) {
      column.previous = before->field;
    }
  }
  // A newcomer's key goes where the others have theirs.
  const Member& first = generation.members.front();
  for (std::size_t part = 0; part < wanted.key.size(); ++part) {
    wanted.columns[wanted.key[part]].field = first.columns[first.key[part]].field;
  }
  assign_fields(wanted, old, generation.fields);
  wanted.floor = old.floor;
  (member != nullptr ? *member : generation.members.emplace_back()) = std::move(wanted);
}

// Whether a table of one source can be reloaded in place while readers keep all that they had.
bool fits_in_place(const Generation& live, const TableSpec& spec) {
  const Member wanted = member_for(spec);
  const Member& old = live.members.front();
  const bool keeps_columns = std::ranges::all_of(old.columns, [&](const MemberColumn& before) {
    const MemberColumn* column = column_named(wanted, before.name);
    return column != nullptr && column->field.type == before.field.type;
  });
  if (!keeps_columns || key_text(old) != key_text(wanted)) return false;
  Generation trial = live;
  reassign(trial, wanted);
  return trial.fields.size() <= kFieldLimit &&
         clustering_for(spec, trial.members.front()) == live.clustering;
}

void discard_pending(Manifest& manifest) {
  if (manifest.pending) manifest.discarded.push_back(manifest.pending->table);
  manifest.pending.reset();
}

// The member with its old rows shown as `to` has them; none if that cannot be. An added column has
// no field yet.
std::optional<Member> evolved(const Member& old, const TableSpec& from, const TableSpec& to) {
  Member member = member_for(to);
  member.owner = old.owner;
  member.retired = old.retired;
  member.floor = old.floor;
  const std::vector<ColumnChange> changes = diff_columns(from, to);
  for (std::size_t position = 0; position < member.columns.size(); ++position) {
    MemberColumn& column = member.columns[position];
    const Column& source = *changes[position].after;
    // An earlier try may have added it already.
    if (const MemberColumn* before = with_id(old.columns, column.id)) {
      if (before->field.type != column.field.type) return std::nullopt;
      column.field = before->field;
      column.previous = before->previous;
      column.backfill = before->backfill;
    } else if (changes[position].before != nullptr) {
      return std::nullopt;
    } else if (source.backfill) {
      const auto constant = sql_constant(
          column.field.type, source.type.array ? Type{} : source.type, *source.backfill);
      // Old rows are told apart by having been written with lower ids only.
      if (!constant || column.id < last_column(from)) return std::nullopt;
      column.backfill = *constant;
    }
  }
  const auto key_field = [](const Member& of) {
    return [&of](std::size_t position) { return of.columns[position].field; };
  };
  if (!std::ranges::equal(member.key, old.key, {}, key_field(member), key_field(old))) return {};
  return member;
}

}  // namespace

void check_spec(const TableSpec& spec, std::span<const TableSpec> peers) {
  const std::string name = spec.name.text();
  if (!spec.partition_by.empty()) {
    fail(Fault::kConfig,
         "{}: remove partition_by; BigQuery applies changes to the whole table regardless, and a "
         "partitioned one refuses old dates",
         name);
  }
  if (spec.clickpipes_columns) {
    fail(Fault::kConfig, "{}: clickpipes_columns is for ClickHouse only; remove it", name);
  }
  if (spec.key.size() + (spec.record_source ? 1 : 0) > kKeyLimit) {
    fail(Fault::kConfig, "{}: a BigQuery key has at most {} columns{}; choose a shorter `key`",
         name, kKeyLimit, spec.record_source ? ", with record_source" : "");
  }
  if (spec.columns.size() + kOwnFields > kFieldLimit) {
    fail(Fault::kConfig, "{}: walferry writes at most {} columns to BigQuery; exclude some", name,
         kFieldLimit - kOwnFields);
  }
  check_names(spec);
  std::vector<Member> members(peers.size());
  std::ranges::transform(peers, members.begin(), member_for);
  fan_in::check_agreement(spec.name, member_for(spec), members);
}

std::vector<std::string> notices(const TableSpec& spec) {
  std::vector<std::string> lines;
  if (const TableName view = view_name(spec.name); view != spec.name) {
    lines.push_back(fmt::format("{} is called {} in BigQuery", spec.name.text(), view.text()));
  }
  const std::vector<std::string> names = column_names(spec);
  for (std::size_t position = 0; position < names.size(); ++position) {
    const Column& column = spec.columns[position];
    if (names[position] != column.name) {
      lines.push_back(
          fmt::format(R"(column "{}" is called "{}" in BigQuery)", column.name, names[position]));
    }
    const FieldType type = field_type(spec, position);
    const std::string_view loss = possible_loss(type, column);
    if (loss.empty()) continue;
    lines.push_back(
        fmt::format(R"(column "{}" is {}: {})", column.name, type_name(type),
                    is_key(spec, position) ? "a key that does not fit stops the table" : loss));
  }
  return lines;
}

TableName admit(Manifest& manifest, const TableSpec& spec, const TableName& fresh) {
  const ViewKind kind = spec.record_source ? ViewKind::kUnified : ViewKind::kSingle;
  if (manifest.empty()) {
    discard_pending(manifest);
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
  fan_in::check_agreement(spec.name, wanted, live.members);
  discard_pending(manifest);
  manifest.hash_key = column_name(spec.hash_key);
  if (kind == ViewKind::kSingle ? !fits_in_place(live, spec)
                                : key_text(live.members.front()) != key_text(wanted)) {
    manifest.pending = new_generation(spec, fresh);
    return fresh;
  }
  reassign(live, wanted);
  if (live.fields.size() > kFieldLimit) {
    fail(Fault::kConfig, "{}: its sources need more than BigQuery's {} columns; exclude some",
         spec.name.text(), kFieldLimit);
  }
  return live.table;
}

bool evolve(Manifest& manifest, const TableName& table, const TableSpec& from,
            const TableSpec& to) {
  const Member* old = manifest.writer(table, to);
  std::optional<Member> member = old == nullptr ? std::nullopt : evolved(*old, from, to);
  if (!member) return false;
  Generation& generation = *manifest.find(table);
  std::vector<Field> fields = generation.fields;
  assign_fields(*member, *old, fields);
  if (fields.size() > kFieldLimit) return false;
  fan_in::check_agreement(to.name, *member, generation.members);
  generation.fields = std::move(fields);
  *find_member(generation.members, old->record_source) = std::move(*member);
  manifest.name = to.name;
  manifest.hash_key = column_name(to.hash_key);
  return true;
}

bool is_evolved(const Manifest& manifest, const TableName& table, const TableSpec& spec) {
  const Member* member = manifest.writer(table, spec);
  return member != nullptr && evolved(*member, spec, spec) == *member &&
         manifest.name == spec.name && manifest.hash_key == column_name(spec.hash_key);
}

void expose_table(Manifest& manifest, const TableName& table, const TableSpec& spec, Version floor,
                  std::int64_t now) {
  if (manifest.pending && manifest.pending->table == table) {
    manifest.discarded.push_back(manifest.live.table);
    manifest.live = *std::exchange(manifest.pending, {});
    manifest.live.replaced_at = now;
  }
  if (manifest.writer(table, spec) == nullptr) fail_as_gone(spec.name.text(), table);
  Generation& live = manifest.live;
  Member* member = find_member(live.members, spec.record_source.value_or(""));
  if (Floor& current = member->floor; floor > current.version) {
    if (current.version != Version{}) live.replaced_at = now;
    const Version in_effect = now < current.effective_at ? current.earlier : current.version;
    current =
        live.max_staleness == 0 ? Floor{floor} : Floor{floor, in_effect, now + live.max_staleness};
  }
  for (MemberColumn& column : member->columns) {
    if (column.previous) member->retired.push_back(std::exchange(column.previous, {})->name);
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
  for (MemberColumn& column : wanted.columns) column.field.name = column.name;
  if (!manifest.empty()) check_claim(manifest, ViewKind::kUnion, name, wanted);
  fan_in::check_agreement(name, wanted, manifest.live.members);
  manifest.kind = ViewKind::kUnion;
  manifest.name = name;
  manifest.hash_key = column_name(hash_key);
  if (Member* present = find_member(manifest.live.members, record_source)) {
    *present = std::move(wanted);
  } else {
    manifest.live.members.push_back(std::move(wanted));
  }
}

void remove_member(Manifest& manifest, const std::string& record_source) {
  if (manifest.kind == ViewKind::kSingle ||
      find_member(manifest.live.members, record_source) == nullptr)
    return;
  std::erase_if(manifest.live.members,
                [&](const Member& member) { return member.record_source == record_source; });
  if (!manifest.empty() || manifest.kind == ViewKind::kUnion) return;
  discard_pending(manifest);
  manifest.discarded.push_back(std::exchange(manifest.live, {}).table);
}

TableDefinition define_table(ViewKind kind, const Generation& generation) {
  TableDefinition definition{generation.fields, {}, generation.clustering};
  if (kind == ViewKind::kUnified) definition.key.emplace_back(kRecordSource);
  const Member& member = generation.members.front();
  for (const std::size_t position : member.key) {
    definition.key.push_back(member.columns[position].field.name);
  }
  return definition;
}

std::optional<RowFormat> row_format(const TableSpec& spec, const Member& member) {
  RowFormat format{{}, spec.record_source, last_column(spec)};
  for (std::size_t position = 0; position < spec.columns.size(); ++position) {
    const Column& column = spec.columns[position];
    const MemberColumn* stored = with_id(member.columns, column.id);
    const FieldType type = field_type(spec, position);
    if (stored == nullptr || stored->field.type != type) return std::nullopt;
    const Type source = column.type.array && !type.repeated ? Type{} : column.type;
    format.slots.push_back({stored->field, source, is_key(spec, position)});
  }
  return format;
}

}  // namespace walferry::bigquery
