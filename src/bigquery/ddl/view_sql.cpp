#include "bigquery/ddl/view_sql.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <vector>

#include "bigquery/ddl/names.h"

namespace walferry::bigquery {
namespace {

// One column of the view, and what each member has under its name.
struct ViewColumn {
  MemberColumn widest;
  std::vector<const MemberColumn*> by_member;
};

std::vector<ViewColumn> view_columns(const std::vector<Member>& members) {
  std::vector<ViewColumn> columns;
  std::map<std::string, std::size_t> positions;
  for (std::size_t index = 0; index < members.size(); ++index) {
    for (const MemberColumn& column : members[index].layout.columns) {
      if (column.id == kChildColumn) continue;
      const auto [position, is_new] = positions.emplace(fold_case(column.name), columns.size());
      if (is_new) columns.push_back({column, std::vector<const MemberColumn*>(members.size())});
      ViewColumn& shown = columns[position->second];
      shown.by_member[index] = &column;
      // Members were admitted only if this has a value.
      shown.widest.field.type = common_type(shown.widest, column).value_or(FieldType{});
    }
  }
  return columns;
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

bool has_values_in(const Layout& layout, const std::string& field) {
  return std::ranges::count(layout.retired, field) > 0 ||
         std::ranges::any_of(layout.columns, [&](const MemberColumn& column) {
           return column.field.name == field || (column.previous && column.previous->name == field);
         });
}

// A bare field wherever that is right, as BigQuery can then prune by it.
std::string shared_column_sql(const std::vector<Member>& members, const ViewColumn& shown) {
  const FieldType type = shown.widest.field.type;
  const MemberColumn& origin = **std::ranges::find_if(shown.by_member, std::identity());
  const std::string common = column_sql(origin, type);
  const bool bare = common == field_sql(origin.field.name);
  bool uniform = true;
  std::vector<std::string> choices;
  for (std::size_t index = 0; index < members.size(); ++index) {
    const MemberColumn* column = shown.by_member[index];
    choices.push_back(column == nullptr ? "" : column_sql(*column, type));
    uniform &= column == nullptr ? bare && !has_values_in(members[index].layout, origin.field.name)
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
std::string hash_key_sql(const std::string& record_source, const Layout& layout) {
  std::string parts = record_source;
  for (const std::size_t position : layout.key) {
    if (layout.columns[position].id == kChildColumn) continue;
    const Field& field = layout.columns[position].field;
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
  const bool unified = manifest.shape == Shape::kUnified;
  SelectList list;
  if (unified) list.add(field_sql(kRecordSource), kRecordSource);
  for (const ViewColumn& shown : view_columns(members)) {
    list.add(shared_column_sql(members, shown), shown.widest.name);
  }
  if (!manifest.hash_key.empty()) {
    list.add(hash_key_sql(field_sql(kRecordSource), members.front().layout), manifest.hash_key);
  }
  std::vector<std::string> floors(members.size());
  std::ranges::transform(members, floors.begin(), floor_sql, &Member::floor);
  return fmt::format("{}\nWHERE {} >= {}", list.from(project, manifest.live.table),
                     field_sql(kVersionField),
                     unified ? by_record_source(members, floors) : floors.front());
}

std::string union_query(std::string_view project, const Manifest& manifest) {
  const std::vector<Member>& members = manifest.live.members;
  const std::vector<ViewColumn> columns = view_columns(members);
  std::vector<std::string> branches;
  for (std::size_t index = 0; index < members.size(); ++index) {
    const std::string record_source = quote_text(members[index].record_source);
    SelectList list;
    list.add(record_source, kRecordSource);
    for (const auto& [widest, by_member] : columns) {
      list.add(by_member[index] == nullptr
                   ? fmt::format("CAST(NULL AS {})", type_name(widest.field.type))
                   : column_sql(*by_member[index], widest.field.type),
               widest.name);
    }
    if (!manifest.hash_key.empty()) {
      list.add(hash_key_sql(record_source, members[index].layout), manifest.hash_key);
    }
    branches.push_back(list.from(project, members[index].view));
  }
  return fmt::format("{}", fmt::join(branches, "\nUNION ALL\n"));
}

}  // namespace

std::optional<FieldType> common_type(const MemberColumn& one, const MemberColumn& other) {
  const FieldType first = one.field.type;
  const FieldType second = other.field.type;
  if (first == second) return first;
  const FieldType wider{std::max(first.scalar, second.scalar)};
  const bool widens = one.number && other.number && !first.repeated && !second.repeated &&
                      wider.scalar <= Scalar::kString;
  return widens ? std::optional(wider) : std::nullopt;
}

std::string view_query(std::string_view project, const Manifest& manifest) {
  if (manifest.empty()) {
    return fmt::format("{}SELECT CAST(NULL AS STRING) AS {} LIMIT 0", manifest_comment(manifest),
                       quote_name(kRecordSource));
  }
  return manifest_comment(manifest) + (manifest.shape == Shape::kUnion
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
