#include "bigquery/ddl/manifest.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <map>
#include <nlohmann/json.hpp>
#include <set>
#include <vector>

#include "base/each_of.h"
#include "base/error.h"
#include "bigquery/ddl/column_sql.h"
#include "bigquery/ddl/keyless_rows.h"
#include "bigquery/history/views.h"
#include "model/schema_json.h"

namespace walferry::bigquery {
namespace {

using nlohmann::json;

constexpr std::string_view kMarker = "-- Written by walferry, which reads this line: ";
// The first has no native types. It is still written where it will do, for the release that reads
// it.
constexpr int kFirstFormat = 1;
constexpr int kNativeFormat = 2;
constexpr int kHistoryFormat = 3;

Field read_field(const json& name, const json& type) {
  return {name, parse_type(type.get<std::string>()).value()};
}

// Visits what the first format lacks, each with its key and its usual value.
void native_details(auto& column, const auto& visit) {
  static_assert(static_cast<int>(Form::kGeography) == 6, "forms are stored by their numbers");
  visit("f", column.mapping.form, Form::kPlain);
  visit("s", column.mapping.srid, 0);
  visit("x", column.mapping.exact, false);
  visit("t", column.mapping.was_text, false);
  visit("b", column.exact_backfill, std::string());
  visit("l", column.labels, std::vector<std::string>());
  visit("n", column.since, std::int64_t{0});
  visit("o", column.former.text_sql, std::string());
  visit("p", column.former.fields, std::vector<std::string>());
  visit("h", column.hashed, std::string());
  visit("u", column.outdated, false);
}

json write_history(const MemberHistory& history) {
  json stored = json::array({history.name, history.table, history.announcements, history.source,
                             history.layout, history.steady, history.has_been_multiset});
  if (!history.former_key.empty()) stored.push_back(history.former_key);
  return stored;
}

MemberHistory read_history(const json& stored) {
  MemberHistory history{stored.at(0), stored.at(1), stored.at(2), stored.at(3),
                        stored.at(4), stored.at(5), stored.at(6)};
  if (stored.size() > 7) stored.at(7).get_to(history.former_key);
  return history;
}

bool has_native_types(const Generation& generation) {
  return std::ranges::any_of(generation.members, [](const Member& member) {
    return member.native_types ||
           std::ranges::any_of(member.columns, &Mapping::exact, &MemberColumn::mapping);
  });
}

// A view's text is limited to 256 K characters, hence arrays in place of objects.
json write_columns(const Member& member) {
  json columns = json::array();
  for (const MemberColumn& column : member.columns) {
    json& entry = columns.emplace_back(
        json::array({column.id, column.name, column.source_type, column.number, column.field.name,
                     type_name(column.field.type), column.backfill}));
    if (column.previous) {
      entry.push_back(column.previous->name);
      entry.push_back(type_name(column.previous->type));
    }
    json details;
    native_details(column, [&](const char* key, const auto& value, const auto& usual) {
      if (value != usual) details[key] = value;
    });
    if (!details.is_null()) entry.push_back(details);
  }
  json layout{{"columns", columns}, {"key", member.key}, {"retired", member.retired}};
  if (member.native_types) layout["native_types"] = true;
  return layout;
}

void read_columns(const json& stored, Member& member) {
  stored.at("key").get_to(member.key);
  stored.at("retired").get_to(member.retired);
  member.native_types = stored.value("native_types", false);
  for (const json& entry : stored.at("columns")) {
    member.columns.push_back({entry.at(0), entry.at(1), entry.at(2), entry.at(3),
                              read_field(entry.at(4), entry.at(5)), std::nullopt, entry.at(6)});
    if (entry.size() > 8) member.columns.back().previous = read_field(entry.at(7), entry.at(8));
    if (!entry.back().is_object()) continue;
    native_details(member.columns.back(), [&](const char* key, auto& value, const auto& usual) {
      value = entry.back().value(key, usual);
    });
  }
  for (const std::size_t position : member.key) std::ignore = member.columns.at(position);
}

// Most members have the same columns, which are then written once.
json write_generation(const Generation& generation) {
  json layouts = json::array();
  json members = json::array();
  std::string swept;
  for (const Member& member : generation.members) {
    swept += member.floor.swept ? '1' : '0';
    const json layout = write_columns(member);
    const auto index = std::find(layouts.begin(), layouts.end(), layout) - layouts.begin();
    layouts[index] = layout;
    // The two zeros are for the first release, where a floor could take effect later.
    members.push_back(json::array({member.record_source, member.owner, index, member.floor.version,
                                   Version{}, 0, member.view}));
    if (member.leaving || member.history) members.back().push_back(member.leaving);
    if (member.history) members.back().push_back(write_history(*member.history));
  }
  json stored{{"table", generation.table},
              {"layouts", layouts},
              {"members", members},
              {"clustering", generation.clustering},
              {"max_staleness", generation.max_staleness},
              {"replaced_at", generation.replaced_at},
              {"swept", swept},
              {"strays", generation.has_strays}};
  if (const auto& [field, unit, range] = generation.partitioning; !field.empty()) {
    stored["partitioning"] = json::array({field, unit, range});
  }
  if (generation.origin != TableName{}) stored["origin"] = generation.origin;
  if (!generation.dropped.empty()) stored["dropped"] = generation.dropped;
  return stored;
}

Generation read_generation(const json& stored) {
  Generation generation{stored.at("table"),
                        {},
                        stored.at("clustering"),
                        stored.at("max_staleness"),
                        stored.at("replaced_at")};
  if (stored.contains("partitioning")) {
    const json& entry = stored.at("partitioning");
    generation.partitioning = {entry.at(0), entry.at(1)};
    entry.at(2).get_to(generation.partitioning.range);
  }
  if (stored.contains("origin")) stored.at("origin").get_to(generation.origin);
  if (stored.contains("dropped")) stored.at("dropped").get_to(generation.dropped);
  // Earlier releases noted neither of these.
  generation.has_strays = stored.value("strays", true);
  const std::string swept = stored.value("swept", std::string(stored.at("members").size(), '0'));
  for (const json& entry : stored.at("members")) {
    const Floor floor{entry.at(3), swept.at(generation.members.size()) == '1'};
    generation.members.push_back({.record_source = entry.at(0),
                                  .owner = entry.at(1),
                                  .floor = floor,
                                  .view = entry.at(6),
                                  .leaving = entry.size() > 7 && entry.at(7).get<bool>()});
    read_columns(stored.at("layouts").at(entry.at(2).get<size_t>()), generation.members.back());
    if (entry.size() > 8) generation.members.back().history = read_history(entry.at(8));
  }
  return generation;
}

// One line of SQL comment, with its line break.
std::string manifest_comment(const Manifest& manifest) {
  const bool native =
      has_native_types(manifest.live) || (manifest.pending && has_native_types(*manifest.pending));
  const int format = native ? kNativeFormat : kFirstFormat;
  json stored{{"format", manifest.is_history() ? kHistoryFormat : format},
              {"shape", manifest.kind},
              {"name", manifest.name},
              {"hash_key", manifest.hash_key},
              {"live", write_generation(manifest.live)},
              {"discarded", manifest.discarded}};
  if (manifest.pending) stored["pending"] = write_generation(*manifest.pending);
  // Pure ASCII has nothing that could end the comment.
  return fmt::format("{}{}\n", kMarker, stored.dump(-1, ' ', true, json::error_handler_t::replace));
}

// Members were admitted only if their columns merge.
std::vector<MemberColumn> view_columns(const std::vector<Member>& members) {
  std::vector<MemberColumn> columns;
  for (const Member& member : members) fan_in::merge_columns(columns, member.columns);
  std::erase_if(columns, [](const MemberColumn& column) { return is_hidden(column.id); });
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
  const FieldType type = shown_type(shown);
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

// JSON keeps the parts apart, whatever they contain.
std::string hash_key_sql(const std::string& record_source, const Member& member) {
  std::string parts = record_source;
  for (const std::size_t position : member.key) {
    if (is_hidden(member.columns[position].id)) continue;
    parts += ", " + column_sql(member.columns[position], {Scalar::kString});
  }
  return fmt::format("TO_HEX(MD5(TO_JSON_STRING([{}])))", parts);
}

struct SelectList {
  std::vector<std::string> items;

  void add(const std::string& sql, std::string_view name) {
    items.push_back(fmt::format("{} AS {}", sql, quote_name(name)));
  }
};

std::string select_sql(const std::vector<std::string>& items, std::string_view project,
                       const TableName& table) {
  return fmt::format("SELECT\n  {}\nFROM {} AS r", fmt::join(items, ",\n  "),
                     quote_table(project, table));
}

std::string exact_column_sql(const Member& member, const std::vector<MemberColumn>& columns) {
  ExactObject object;
  for (const MemberColumn& shown : columns) {
    if (const MemberColumn* own = namesake(member, shown)) {
      object.add(shown.name, exact_sql(*own, shown_type(shown)));
    }
  }
  return object.sql(member);
}

// Adds the columns that say what BigQuery's types cannot. `members` are those whose rows the list
// selects. A source's own column keeps a name that one of these would have.
void add_explanations(SelectList& list, const Manifest& manifest,
                      const std::vector<MemberColumn>& columns,
                      const std::vector<Member>& members) {
  std::set<std::string> taken{fold_case(manifest.hash_key)};
  for (const MemberColumn& shown : columns) taken.insert(matching_name(shown));
  const auto add = [&](const std::string& name, Scalar type, const auto& sql_for) {
    if (taken.contains(fold_case(name)) || column_name(name) != name) return;
    const std::vector<std::string> choices = each_of(members, sql_for);
    const bool uniform = std::ranges::count(choices, choices.front()) == std::ssize(choices);
    const std::string sql = uniform ? choices.front() : by_record_source(members, choices);
    list.add(sql.empty() ? fmt::format("CAST(NULL AS {})", type_name({type})) : sql, name);
  };
  for (const MemberColumn& shown : columns) {
    const auto order_in = [&](const Member& member) {
      const MemberColumn* own = namesake(member, shown);
      return own == nullptr ? std::string() : order_sql(*own);
    };
    if (!shown.labels.empty()) add(kOrderPrefix + shown.name, Scalar::kInt64, order_in);
  }
  const auto keeps_exact = [](const Member& member) {
    return std::ranges::any_of(member.columns, &MemberColumn::keeps_exact);
  };
  if (std::ranges::none_of(manifest.live.members, keeps_exact)) return;
  add(kExactField, Scalar::kJson,
      [&](const Member& member) { return exact_column_sql(member, columns); });
}

// Empty if readers are to see every row. A query is billed for each column that this names.
std::string row_filter(std::string_view project, const Manifest& manifest) {
  const std::vector<Member>& members = manifest.live.members;
  const bool unified = manifest.kind == ViewKind::kUnified;
  // With no key, the floor also keeps the next load out of sight.
  const bool keyless = with_id(members.front().columns, kLoadColumn) != nullptr;
  if (keyless || std::ranges::any_of(members, &Floor::hides_rows, &Member::floor)) {
    const auto floors = each_of(
        members, [](const Member& each) { return quote_text(format_version(each.floor.version)); });
    return live_rows_sql(project, manifest.live.table, unified, members.front(),
                         unified ? by_record_source(members, floors) : floors.front());
  }
  return unified && manifest.live.has_strays ? is_member_sql(manifest.live) : "";
}

std::string table_query(std::string_view project, const Manifest& manifest) {
  const std::string query = select_sql(shown_columns(manifest), project, manifest.live.table);
  const std::string filter = row_filter(project, manifest);
  return filter.empty() ? query : query + "\nWHERE " + filter;
}

}  // namespace

std::vector<std::string> fields_in_use(const Member& member) {
  std::vector<std::string> names;
  for (const MemberColumn& column : member.columns) {
    if (!column.field.name.empty()) names.push_back(column.field.name);
    if (column.previous) names.push_back(column.previous->name);
    names.insert(names.end(), column.former.fields.begin(), column.former.fields.end());
  }
  return names;
}

std::string is_member_sql(const Generation& generation) {
  const auto names = each_of(generation.members,
                             [](const Member& member) { return quote_text(member.record_source); });
  return fmt::format("{} IN ({})", field_sql(kRecordSource), fmt::join(names, ", "));
}

std::vector<std::string> shown_columns(const Manifest& manifest) {
  const std::vector<Member>& members = manifest.live.members;
  SelectList list;
  if (manifest.kind == ViewKind::kUnified) list.add(field_sql(kRecordSource), kRecordSource);
  const std::vector<MemberColumn> columns = view_columns(members);
  for (const MemberColumn& shown : columns) {
    list.add(shared_column_sql(members, shown), shown.name);
  }
  if (!manifest.hash_key.empty()) {
    list.add(hash_key_sql(field_sql(kRecordSource), members.front()), manifest.hash_key);
  }
  add_explanations(list, manifest, columns, members);
  return list.items;
}

std::string union_query(std::string_view project, const Manifest& manifest,
                        const std::function<TableName(const Member&)>& view_of,
                        const std::vector<std::string_view>& also) {
  const std::vector<Member>& members = manifest.live.members;
  const std::vector<MemberColumn> columns = view_columns(members);
  std::vector<std::string> branches;
  for (const Member& member : members) {
    const std::string record_source = quote_text(member.record_source);
    SelectList list;
    list.add(record_source, kRecordSource);
    for (const MemberColumn& shown : columns) {
      const MemberColumn* own = namesake(member, shown);
      list.add(own == nullptr ? fmt::format("CAST(NULL AS {})", type_name(shown_type(shown)))
                              : column_sql(*own, shown_type(shown)),
               shown.name);
    }
    if (!manifest.hash_key.empty()) {
      list.add(hash_key_sql(record_source, member), manifest.hash_key);
    }
    add_explanations(list, manifest, columns, {member});
    for (const std::string_view name : also) list.add(field_sql(name), name);
    branches.push_back(select_sql(list.items, project, view_of(member)));
  }
  if (!branches.empty()) return fmt::format("{}", fmt::join(branches, "\nUNION ALL\n"));
  return fmt::format("SELECT CAST(NULL AS STRING) AS {} LIMIT 0", quote_name(kRecordSource));
}

std::string key_text(const Member& member) {
  std::vector<std::string> parts;
  parts.reserve(member.key.size());
  for (const std::size_t position : member.key) {
    const MemberColumn& column = member.columns[position];
    parts.push_back(quote_name(column.name) + " " + type_name(key_type(column)));
  }
  return fmt::format("the key ({})", fmt::join(parts, ", "));
}

std::optional<MemberColumn> widened(MemberColumn column, const MemberColumn& other) {
  const FieldType ours = shown_type(column);
  const FieldType theirs = shown_type(other);
  if (column.labels.empty()) column.labels = other.labels;
  if (column.hashed.empty()) column.hashed = other.hashed;
  if (ours == theirs) return column;
  // Members come to hash a column one at a time, so the others' values are shown as text meanwhile.
  const auto has_text = [hashed = !column.hashed.empty()](const MemberColumn& each) {
    constexpr std::array kNoCast = {Scalar::kBytes, Scalar::kJson, Scalar::kGeography};
    const FieldType type = shown_type(each);
    return each.mapping.was_text || type.scalar == Scalar::kString ||
           (hashed && !type.repeated && std::ranges::count(kNoCast, type.scalar) == 0);
  };
  Scalar scalar = std::max(ours.scalar, theirs.scalar);
  if (!column.number || !other.number || scalar > Scalar::kString) {
    // Text is what the two typings have in common, so members can be retyped one at a time.
    if (!has_text(column) || !has_text(other)) return std::nullopt;
    scalar = Scalar::kString;
  }
  if (ours == FieldType{scalar}) return column;
  column.field.type = {scalar};
  column.previous.reset();
  column.mapping = {.was_text = column.mapping.was_text};
  return column;
}

const Generation* Manifest::find(const TableName& table) const {
  if (!empty() && (live.table == table || live.id() == table)) return &live;
  return pending && pending->table == table ? &*pending : nullptr;
}

const Member* Manifest::writer(const TableName& table, const TableSpec& spec) const {
  const Generation* generation = find(table);
  const Member* member = generation == nullptr
                             ? nullptr
                             : find_member(generation->members, spec.record_source.value_or(""));
  return member == nullptr || member->leaving ? nullptr : member;
}

std::optional<Manifest> read_manifest(const TableName& view, std::string_view query) {
  if (!query.starts_with(kMarker)) return std::nullopt;
  query.remove_prefix(kMarker.size());
  try {
    const json stored = json::parse(query.substr(0, query.find('\n')));
    if (const int format = stored.at("format"); format < kFirstFormat || format > kHistoryFormat) {
      fail(Fault::kConfig, "the view {} was written by a newer walferry; upgrade this one",
           view.text());
    }
    Manifest manifest{stored.at("shape"),    stored.at("name"),
                      stored.at("hash_key"), read_generation(stored.at("live")),
                      std::nullopt,          stored.at("discarded")};
    if (stored.contains("pending")) manifest.pending = read_generation(stored.at("pending"));
    return manifest;
  } catch (const Error&) {
    throw;
  } catch (const std::exception&) {
    fail(Fault::kConfig,
         "the first line of the view {} has been edited; drop the view, and run "
         "`walferry resync`",
         view.text());
  }
}

std::string view_query(std::string_view project, const Manifest& manifest) {
  const std::string comment = manifest_comment(manifest);
  if (manifest.is_history()) return comment + history_query(project, manifest);
  return comment + (manifest.has_table() ? table_query(project, manifest)
                                         : union_query(project, manifest, &Member::view, {}));
}

}  // namespace walferry::bigquery
