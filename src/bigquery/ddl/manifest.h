#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "bigquery/client/table_resource.h"
#include "bigquery/ddl/names.h"
#include "bigquery/encoding/types.h"
#include "destination/fan_in.h"
#include "model/schema.h"
#include "model/version.h"

// Readers see a view. Behind it is a table whose columns are only ever added and dropped, since
// BigQuery allows little else while rows stream in. The manifest says how the one is made from the
// other. It is stored in the view's own text, so that the two change together or not at all.
namespace walferry::bigquery {

using fan_in::find_member;

// How a history's column is read in the versions from before it got its type.
struct FormerValues {
  std::string text_sql;
  std::vector<std::string> fields;

  bool operator==(const FormerValues&) const = default;
};

struct MemberColumn {
  ColumnId id = 0;
  std::string name;         // In the view.
  std::string source_type;  // For messages.
  bool number = false;      // An exact number, whatever type it is stored as.
  Field field;              // Where its values are written.
  // Where rows have it that a reload to another type has not reached yet.
  std::optional<Field> previous;
  // A constant for rows that were written before it was added; empty for NULL.
  std::string backfill;
  Mapping mapping;
  std::string exact_backfill;  // The same, for its text in kExactField.
  // An enum's, if the view is to give their order.
  std::vector<std::string> labels;
  // In a history, the rows with a lower kLastColumnField have `former` or the backfill.
  std::int64_t since = 0;
  FormerValues former;
  std::string hashed;  // As in Column.
  // Its source has another type by now, which the other members of its table have refused.
  bool outdated = false;

  [[nodiscard]] bool has_former() const { return !former.fields.empty(); }
  [[nodiscard]] bool keeps_exact() const { return mapping.exact || has_former(); }
  bool operator==(const MemberColumn&) const = default;
};

struct MemberHistory {
  TableName name;   // The spec's, in a union.
  TableName table;  // Its events. As text, this is the target's id.
  TableName announcements;
  std::uint32_t source = 0;  // TableSpec::history.
  // What is written as kLastColumnField. It counts the columns that were added or retyped, since
  // the ids of columns start again when the source's table is made again.
  std::int64_t layout = 0;
  // The fields that have been in the key from the start.
  std::vector<std::string> steady;
  bool has_been_multiset = false;
  // The fields that have left the key. The chains of their time are hashes of their values.
  std::vector<std::string> former_key;

  bool operator==(const MemberHistory&) const = default;
};

struct Floor {
  Version version;
  // The table has no rows of the member below it, so the view need not hide any.
  bool swept = false;

  [[nodiscard]] bool hides_rows() const { return version != Version{} && !swept; }
  bool operator==(const Floor&) const = default;
};

// One source table's share. A table that is not unified has one member, with no record_source.
struct Member {
  std::string record_source;
  std::string owner;
  std::vector<MemberColumn> columns;
  std::vector<std::size_t> key;  // Positions in `columns`.
  // Fields where the member's older rows have values that no column shows.
  std::vector<std::string> retired;
  Floor floor;
  TableName view;  // What a union view reads.
  // An eviction has begun, so some of its rows may be gone. Only a load takes this back.
  bool leaving = false;
  bool native_types = false;  // As in TableSpec.
  std::optional<MemberHistory> history;

  bool operator==(const Member&) const = default;
};

// What the members of a view must agree on for a column of the key. It is the same in both typings.
[[nodiscard]] inline FieldType key_type(const MemberColumn& column) {
  return column.mapping.was_text ? FieldType{} : column.field.type;
}

// For destination/fan_in.h.
[[nodiscard]] std::string key_text(const Member& member);
[[nodiscard]] inline std::string matching_name(const MemberColumn& column) {
  return fold_case(column.name);
}
[[nodiscard]] inline const std::string& type_text(const MemberColumn& column) {
  return column.source_type;
}
[[nodiscard]] std::optional<MemberColumn> widened(MemberColumn column, const MemberColumn& other);

// One physical table and its members. A union view has members only.
struct Generation {
  TableName table;
  std::vector<Member> members;
  std::vector<std::string> clustering;
  std::int64_t max_staleness = 0;
  // When readers last turned from other rows to these, in Unix seconds; 0 if they never did.
  std::int64_t replaced_at = 0;
  // These four are read from the table itself, and not stored.
  std::vector<Field> fields;
  std::vector<std::string> guarded;  // As in StoredTable.
  std::int64_t table_staleness = 0;
  bool exists = false;

  Partitioning partitioning;
  // For a table that the live rows were moved to, the first table that had them.
  TableName origin;
  // Fields that are dropped, or about to be. No name is used twice, since a statement can arrive
  // late, and the write path remembers a schema for minutes.
  std::vector<std::string> dropped;
  // It may have rows of a source that has been evicted.
  bool has_strays = false;

  // What walferry's progress knows it by.
  [[nodiscard]] const TableName& id() const { return origin == TableName{} ? table : origin; }
  bool operator==(const Generation&) const = default;
};

enum class ViewKind : std::uint8_t { kSingle, kUnified, kUnion, kHistory, kHistoryUnion };

struct Manifest {
  ViewKind kind = ViewKind::kSingle;
  TableName name;  // As it was asked for. Two such names can have one legal form.
  std::string hash_key;
  Generation live;
  // Being loaded, to take the place of `live`.
  std::optional<Generation> pending;
  // Replaced, and to be dropped.
  std::vector<TableName> discarded;
  // Not stored: where the view has no table yet, the one whose access rules its first is to get.
  std::optional<TableName> model;

  // Whether there is no view, or one that shows nothing.
  [[nodiscard]] bool empty() const { return live.members.empty(); }
  [[nodiscard]] bool is_union() const {
    return kind == ViewKind::kUnion || kind == ViewKind::kHistoryUnion;
  }
  [[nodiscard]] bool is_history() const { return kind >= ViewKind::kHistory; }
  [[nodiscard]] bool has_table() const { return !is_union() && !empty(); }
  // Whether `pending` is being filled from `live`, and not from the source.
  [[nodiscard]] bool is_moving() const { return pending && pending->id() == live.id(); }
  // By its name, or the live one also by its id.
  [[nodiscard]] Generation* find(const TableName& table) {
    return const_cast<Generation*>(std::as_const(*this).find(table));
  }
  [[nodiscard]] const Generation* find(const TableName& table) const;
  // The member that writes the spec's rows to that table; null if there is none, or it is leaving.
  [[nodiscard]] const Member* writer(const TableName& table, const TableSpec& spec) const;
  void discard_pending() {
    if (pending) discarded.push_back(std::exchange(pending, std::nullopt)->table);
  }
  bool operator==(const Manifest&) const = default;
};

// The fields that the member writes or reads.
[[nodiscard]] std::vector<std::string> fields_in_use(const Member& member);

// A condition for the rows of a unified table `r` that are those of one of its members.
[[nodiscard]] std::string is_member_sql(const Generation& generation);
// The items of a SELECT that give readers' columns from the table `r`.
[[nodiscard]] std::vector<std::string> shown_columns(const Manifest& manifest);
// A union's query. `view_of` gives each member's view, whose columns `also` are passed on.
[[nodiscard]] std::string union_query(std::string_view project, const Manifest& manifest,
                                      const std::function<TableName(const Member&)>& view_of,
                                      const std::vector<std::string_view>& also);
// The view's whole text, with the manifest.
[[nodiscard]] std::string view_query(std::string_view project, const Manifest& manifest);
// None if walferry did not write `query`. Throws kConfig for a format that it cannot read.
[[nodiscard]] std::optional<Manifest> read_manifest(const TableName& view, std::string_view query);

}  // namespace walferry::bigquery
