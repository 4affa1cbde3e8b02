#include "bigquery/ddl/view_sql.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <vector>

#include "bigquery/ddl/compatibility.h"
#include "bigquery/ddl/names.h"

namespace walferry::bigquery {
namespace {

// Members were admitted only if their columns merge.
std::vector<MemberColumn> view_columns(const std::vector<Member>& members) {
  std::vector<MemberColumn> columns;
  for (const Member& member : members) fan_in::merge_columns(columns, member.columns);
  std::erase_if(columns, [](const MemberColumn& column) { return column.id == kChildColumn; });
  return columns;
}

// What the member has under the name of a column of the view, or null.
const MemberColumn* namesake(const Member& member, const MemberColumn& shown) {
  auto found = std::ranges::find(member.columns, shown.name, &MemberColumn::name);
  if (found == member.columns.end()) {
    found = std::ranges::find(member.columns, matching_name(shown), matching_name);
  }
  return found == member.columns.end() ? nullptr : &*found;
}

std::string field_sql(std::string_view name) {
  return "r." + quote_name(name);
}

std::string cast_sql(const std::string& sql, FieldType from, FieldType to) {
  return from == to ? sql : fmt::format("CAST({} AS {})", sql, type_name(to));
}

// Picks among `choices`, one for each member, by the row's record_source. An empty one is NULL.
std::string by_record_source(const std::vector<Member>& members,
                             const std::vector<std::string>& choices) {
  std::map<std::string, std::vector<std::string>> sources;
  for (std::size_t index = 0; index < members.size(); ++index) {
    if (choices[index].empty()) continue;
    sources[choices[index]].push_back(quote_text(members[index].record_source));
  }
  std::string sql = "CASE";
  for (const auto& [choice, names] : sources) {
    sql += fmt::format(" WHEN {} IN ({}) THEN {}", field_sql(kRecordSource), fmt::join(names, ", "),
                       choice);
  }
  return sql + " END";
}

bool has_values_in(const Member& member, const std::string& field) {
  return std::ranges::count(member.retired, field) > 0 ||
         std::ranges::any_of(member.columns, [&](const MemberColumn& column) {
           return column.field.name == field || (column.previous && column.previous->name == field);
         });
}

// A bare field wherever that is right, as BigQuery can then prune by it.
std::string shared_column_sql(const std::vector<Member>& members, const MemberColumn& shown) {
  const FieldType type = shown.field.type;
  const auto has_it = [&](const Member& member) { return namesake(member, shown) != nullptr; };
  const MemberColumn& origin = *namesake(*std::ranges::find_if(members, has_it), shown);
  const std::string common = column_sql(origin, type);
  const bool bare = common == field_sql(origin.field.name);
  bool uniform = true;
  std::vector<std::string> choices;
  for (const Member& member : members) {
    const MemberColumn* column = namesake(member, shown);
    choices.push_back(column == nullptr ? "" : column_sql(*column, type));
    uniform &= column == nullptr ? bare && !has_values_in(member, origin.field.name)
                                 : choices.back() == common;
  }
  return uniform ? common : by_record_source(members, choices);
}

std::string floor_sql(const Floor& floor) {
  std::string version = quote_text(format_version(floor.version));
  if (floor.effective_at == 0) return version;
  return fmt::format("IF(CURRENT_TIMESTAMP() < TIMESTAMP_SECONDS({}), {}, {})", floor.effective_at,
                     quote_text(format_version(floor.earlier)), version);
}

// JSON keeps the parts apart, whatever they contain.
std::string hash_key_sql(const std::string& record_source, const Member& member) {
  std::string parts = record_source;
  for (const std::size_t position : member.key) {
    if (member.columns[position].id == kChildColumn) continue;
    const Field& field = member.columns[position].field;
    parts += ", " + cast_sql(field_sql(field.name), field.type, {Scalar::kString});
  }
  return fmt::format("TO_HEX(MD5(TO_JSON_STRING([{}])))", parts);
}

class SelectList {
 public:
  void add(const std::string& sql, std::string_view name) {
    text_ += fmt::format("{}\n  {} AS {}", text_.empty() ? "SELECT" : ",", sql, quote_name(name));
  }
  [[nodiscard]] std::string from(std::string_view project, const TableName& table) const {
    return fmt::format("{}\nFROM {} AS r", text_, quote_table(project, table));
  }

 private:
  std::string text_;
};

std::string table_query(std::string_view project, const Manifest& manifest) {
  const std::vector<Member>& members = manifest.live.members;
  const bool unified = manifest.kind == ViewKind::kUnified;
  SelectList list;
  if (unified) list.add(field_sql(kRecordSource), kRecordSource);
  for (const MemberColumn& shown : view_columns(members)) {
    list.add(shared_column_sql(members, shown), shown.name);
  }
  if (!manifest.hash_key.empty()) {
    list.add(hash_key_sql(field_sql(kRecordSource), members.front()), manifest.hash_key);
  }
  std::vector<std::string> floors(members.size());
  std::ranges::transform(members, floors.begin(), floor_sql, &Member::floor);
  return fmt::format("{}\nWHERE {} >= {}", list.from(project, manifest.live.table),
                     field_sql(kVersionField),
                     unified ? by_record_source(members, floors) : floors.front());
}

std::string union_query(std::string_view project, const Manifest& manifest) {
  const std::vector<Member>& members = manifest.live.members;
  const std::vector<MemberColumn> columns = view_columns(members);
  std::vector<std::string> branches;
  for (const Member& member : members) {
    const std::string record_source = quote_text(member.record_source);
    SelectList list;
    list.add(record_source, kRecordSource);
    for (const MemberColumn& shown : columns) {
      const MemberColumn* own = namesake(member, shown);
      list.add(own == nullptr ? fmt::format("CAST(NULL AS {})", type_name(shown.field.type))
                              : column_sql(*own, shown.field.type),
               shown.name);
    }
    if (!manifest.hash_key.empty()) {
      list.add(hash_key_sql(record_source, member), manifest.hash_key);
    }
    branches.push_back(list.from(project, member.view));
  }
  return fmt::format("{}", fmt::join(branches, "\nUNION ALL\n"));
}

}  // namespace

std::string view_query(std::string_view project, const Manifest& manifest) {
  if (manifest.empty()) {
    return fmt::format("{}SELECT CAST(NULL AS STRING) AS {} LIMIT 0", manifest_comment(manifest),
                       quote_name(kRecordSource));
  }
  return manifest_comment(manifest) + (manifest.kind == ViewKind::kUnion
                                           ? union_query(project, manifest)
                                           : table_query(project, manifest));
}

std::string column_sql(const MemberColumn& column, FieldType type) {
  std::string sql = field_sql(column.field.name);
  if (!column.backfill.empty()) {
    sql = fmt::format("IF({} < {}, {}, {})", field_sql(kLastColumnField), column.id,
                      column.backfill, sql);
  }
  sql = cast_sql(sql, column.field.type, type);
  if (!column.previous) return sql;
  // A row is replaced whole, so it has a value in at most one of the two.
  return fmt::format("COALESCE({}, {})", sql,
                     cast_sql(field_sql(column.previous->name), column.previous->type, type));
}

}  // namespace walferry::bigquery
