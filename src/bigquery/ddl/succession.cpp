#include "bigquery/ddl/succession.h"

#include <algorithm>
#include <map>
#include <set>

#include "base/each_of.h"
#include "bigquery/ddl/sql_tokens.h"
#include "model/column_diff.h"

namespace walferry::bigquery {
namespace {

using Namesakes = std::map<std::string, std::vector<const MemberColumn*>>;

// One column for each field, however many members share that.
Namesakes columns_by_name(const Generation& generation) {
  Namesakes found;
  for (const Member& member : generation.members) {
    for (const MemberColumn& column : member.columns) {
      std::vector<const MemberColumn*>& known = found[matching_name(column)];
      const auto is_same = [&](const MemberColumn* other) { return other->field == column.field; };
      if (std::ranges::none_of(known, is_same)) known.push_back(&column);
    }
  }
  return found;
}

// A rename keeps a column's id. But a table that is made again numbers its columns afresh, and then
// the names that it still has keep their order. By their new ids, the columns with other names.
std::map<ColumnId, const MemberColumn*> renamed_columns(const Member& old, const Member& member) {
  const auto names_in_both = [](const Member& one, const Member& other) {
    std::vector<std::string> names = each_of(one.columns, &MemberColumn::name);
    std::erase_if(names, [&](const std::string& name) {
      return std::ranges::count(other.columns, name, &MemberColumn::name) == 0;
    });
    return names;
  };
  const std::vector<std::string> lasting = names_in_both(old, member);
  const bool same_order = lasting == names_in_both(member, old);
  std::map<ColumnId, const MemberColumn*> renamed;
  for (const MemberColumn& column : member.columns) {
    const MemberColumn* before = with_id(old.columns, column.id);
    if (before == nullptr || before->name == column.name) continue;
    if (!same_order || std::ranges::count(lasting, column.name) == 0) renamed[column.id] = before;
  }
  return renamed;
}

void add_heir(std::vector<Heir>& heirs, Heir heir) {
  if (std::ranges::count(heirs, heir) == 0) heirs.push_back(std::move(heir));
}

// `old` is the same member before, or an empty one.
void add_heirs(std::vector<Heir>& heirs, const Member& member, const Member& old,
               const Namesakes& namesakes, bool same_table) {
  const auto renamed = renamed_columns(old, member);
  const std::vector<std::string> own = same_table ? fields_in_use(old) : std::vector<std::string>();
  for (std::size_t position = 0; position < member.columns.size(); ++position) {
    const MemberColumn& column = member.columns[position];
    std::vector<const MemberColumn*> forebears;
    if (renamed.contains(column.id)) forebears.push_back(renamed.at(column.id));
    if (const auto found = namesakes.find(matching_name(column)); found != namesakes.end()) {
      forebears.insert(forebears.end(), found->second.begin(), found->second.end());
    }
    const bool stays = std::ranges::count(own, column.field.name) != 0;
    for (const MemberColumn* before : forebears) {
      const std::string& field = before->field.name;
      if (!stays) add_heir(heirs, {column.field.name, field});
      if (!column.mapping.exact || before->mapping.exact) continue;
      if (stays && field != column.field.name) continue;
      // The text of its values is about to be stored where it has not been.
      add_heir(heirs, {kExactField, field, true});
      if (std::ranges::count(member.key, position) != 0) {
        add_heir(heirs, {kExactKeyField, field, true});
      }
    }
  }
}

// Null if the token is no name of one of `fields`.
const std::string* field_at(const std::vector<SqlToken>& tokens, std::size_t at,
                            const std::vector<std::string>& fields) {
  if (tokens[at].name.empty() || (at + 1 < tokens.size() && tokens[at + 1].text == "(")) return {};
  const auto found = std::ranges::find(fields, fold_case(tokens[at].name), fold_case);
  return found == fields.end() ? nullptr : &*found;
}

}  // namespace

std::vector<Heir> heirs_of(const Generation& from, const Generation& to) {
  const bool same_table = from.table == to.table;
  std::vector<Heir> heirs;
  for (const Field& field : to.fields) {
    const bool by_name =
        from.members.empty() || field.name.starts_with('_') || field.name == kRecordSource;
    if (by_name && !same_table) heirs.push_back({field.name, field.name});
  }
  std::optional<Namesakes> namesakes;
  for (const Member& member : to.members) {
    const Member* old = find_member(from.members, member.record_source);
    if (same_table && old != nullptr && old->columns == member.columns) continue;
    if (!namesakes) namesakes = columns_by_name(from);
    add_heirs(heirs, member, old != nullptr ? *old : Member{}, *namesakes, same_table);
  }
  return heirs;
}

std::vector<std::string> vacated_fields(const Generation& from, const Generation& to) {
  std::vector<std::string> vacated;
  for (const Member& old : from.members) {
    const Member* member = find_member(to.members, old.record_source);
    if (member == nullptr || member->columns == old.columns) continue;
    for (const MemberColumn& column : old.columns) {
      if (std::ranges::count(member->columns, column.field, &MemberColumn::field) == 0) {
        vacated.push_back(column.field.name);
      }
    }
  }
  return vacated;
}

std::vector<std::string> fields_named_in(std::string_view filter,
                                         const std::vector<std::string>& fields) {
  const std::vector<SqlToken> tokens = sql_tokens(filter);
  std::vector<std::string> named;
  for (std::size_t at = 0; at < tokens.size(); ++at) {
    if (const std::string* field = field_at(tokens, at, fields)) named.push_back(*field);
  }
  return named;
}

std::optional<std::string> filter_for_heirs(std::string_view filter,
                                            const std::vector<std::string>& fields,
                                            const std::vector<Heir>& heirs) {
  const std::vector<SqlToken> tokens = sql_tokens(filter);
  // In a subquery, a name may be another table's.
  const bool has_subquery = std::ranges::any_of(
      tokens, [](const SqlToken& token) { return fold_case(token.text) == "select"; });
  std::string result;
  const char* copied_to = filter.data();
  for (std::size_t at = 0; at < tokens.size(); ++at) {
    const std::string* field = field_at(tokens, at, fields);
    if (field == nullptr) continue;
    std::set<std::string> names;
    for (const Heir& heir : heirs) {
      if (heir.forebear == *field && !heir.shared) names.insert(heir.field);
    }
    if (names.size() != 1) return std::nullopt;
    if (*names.begin() == *field) continue;
    if (has_subquery) return std::nullopt;
    const std::string_view text = tokens[at].text;
    result.append(copied_to, text.data()).append(quote_name(*names.begin()));
    copied_to = text.data() + text.size();
  }
  return result.append(copied_to, filter.data() + filter.size());
}

}  // namespace walferry::bigquery
