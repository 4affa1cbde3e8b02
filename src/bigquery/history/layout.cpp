#include "bigquery/history/layout.h"

#include <algorithm>

#include "bigquery/ddl/column_sql.h"
#include "bigquery/encoding/encoder.h"
#include "model/column_diff.h"

namespace walferry::bigquery {
namespace {

const MemberColumn* predecessor(const MemberColumn& column, const Member& old, bool same_table) {
  if (same_table) return with_id(old.columns, column.id);
  const auto found = std::ranges::find(old.columns, column.name, &MemberColumn::name);
  return found == old.columns.end() ? nullptr : &*found;
}

bool is_stored_alike(const MemberColumn& one, const MemberColumn& other) {
  return one.field.type == other.field.type && one.mapping.srid == other.mapping.srid &&
         one.mapping.exact == other.mapping.exact;
}

}  // namespace

// A field that is NULL costs nothing, so those for exact text are there before any column needs
// them.
std::vector<Field> history_fields() {
  std::vector<Field> fields = event_fields();
  fields.insert(fields.end(), {{kVersionField, {Scalar::kString}},
                               {kLastColumnField, {Scalar::kInt64}},
                               {kExactField, {Scalar::kJson}},
                               {kExactKeyField, {Scalar::kString}}});
  return fields;
}

// An ending has a moment, and a baseline has exact_from.
TableDefinition define_marks(const TableName& table) {
  return {
      {{"kind"}, {"position"}, {"moment", {Scalar::kTimestamp}}, {"exact_from"}, {kVersionField}},
      {"kind", "position"},
      {"kind", "position"},
      "Written by walferry: the loads and truncations of " + table.text()};
}

void succeed(Member& wanted, const Member& old, std::uint32_t source) {
  MemberHistory& history = wanted.history.emplace(old.history.value());
  const bool same_table = history.source == source;
  history.source = source;
  if (old.columns.empty()) return;
  for (MemberColumn& column : wanted.columns) {
    const MemberColumn* before = predecessor(column, old, same_table);
    // Its field is retired, and so cleared.
    if (before != nullptr && before->hashed != column.hashed) before = nullptr;
    if (before != nullptr && is_stored_alike(column, *before)) {
      column.field = before->field;
      column.backfill = before->backfill;
      column.exact_backfill = before->exact_backfill;
      column.since = before->since;
      column.former = before->former;
      continue;
    }
    column.since = ++history.layout;
    if (before != nullptr) {
      column.former = as_former(*before);
    } else if (column.field.type.repeated && column.mapping.exact) {
      column.exact_backfill = quote_text(kExactNull);
    }
  }
}

void note_key(Member& member, const Member& old) {
  MemberHistory& history = member.history.value();
  const bool multiset = with_id(member.columns, kRemovesColumn) != nullptr;
  history.has_been_multiset = history.has_been_multiset || multiset;
  std::vector<std::string> key;
  for (const std::size_t position : member.key) {
    if (!multiset) key.push_back(member.columns[position].field.name);
  }
  for (const std::size_t position : old.key) {
    const MemberColumn& was = old.columns[position];
    if (!is_hidden(was.id) && std::ranges::count(key, was.field.name) == 0) {
      history.former_key.push_back(was.field.name);
    }
  }
  if (old.columns.empty()) history.steady = key;
  std::erase_if(history.steady,
                [&](const std::string& name) { return std::ranges::count(key, name) == 0; });
}

}  // namespace walferry::bigquery
