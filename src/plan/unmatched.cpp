#include "plan/unmatched.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

namespace walferry {
namespace {

std::set<std::string> columns_named(const TableConfig& settings) {
  std::set<std::string> names;
  for (const auto* list : {&settings.columns, &settings.hash_columns, &settings.exclude_columns,
                           &settings.include_columns}) {
    if (*list) names.insert((*list)->begin(), (*list)->end());
  }
  for (const auto& [name, type] : settings.column_types) names.insert(name);
  for (const auto& [name, other] : settings.column_names) names.insert(name);
  return names;
}

// An excluded or hashed column also counts under the name that it had.
std::set<std::string> columns_under(const TablePattern& pattern, const postgres::Catalog& catalog,
                                    const Exclusions& exclusions) {
  std::set<std::string> names;
  for (const auto& [oid, table] : catalog.tables) {
    if (!pattern.matches(table.entry.name)) continue;
    for (const postgres::SourceColumn& column : table.columns) names.insert(column.name);
    for (const auto& [id, name] : exclusions.tables.at(oid).columns) names.insert(name);
    for (const auto& [id, name] : exclusions.tables.at(oid).hashed) names.insert(name);
  }
  return names;
}

bool has_copy(const TablePattern& pattern, const Known& known) {
  return std::ranges::any_of(
      known.tables, [&](const auto& copy) { return pattern.matches(copy.second->source_table); });
}

bool is_new(const TablePattern& pattern, const std::string& column, const Known& known) {
  const auto& matched = known.exclusions.matched;
  if (!matched.empty()) return !matched.contains({pattern.text(), column});
  // Nothing says what the settings were. They are old if some table that they match has a copy.
  return !has_copy(pattern, known);
}

}  // namespace

std::vector<UnmatchedColumn> match_settings(const SourceConfig& source,
                                            const postgres::Catalog& catalog, const Known& known,
                                            Exclusions& exclusions) {
  const auto note = [&](const TablePattern& pattern, const std::string& column, bool matches) {
    return exclusions.record.matched[{pattern.text(), column}] =
               matches || has_matched(known.exclusions, pattern, column);
  };
  const auto note_pattern = [&](const TablePattern& pattern) {
    const auto matches = [&](const auto& entry) { return pattern.matches(entry.second.name); };
    note(pattern, "", std::ranges::any_of(catalog.entries, matches) || has_copy(pattern, known));
  };
  std::ranges::for_each(source.exclude_tables, note_pattern);

  std::vector<UnmatchedColumn> unmatched;
  for (const TableRule& rule : source.table_rules) {
    note_pattern(rule.pattern);
    const std::set<std::string> present = columns_under(rule.pattern, catalog, exclusions);
    for (const std::string& column : columns_named(rule.settings)) {
      if (note(rule.pattern, column, present.contains(column)) || present.empty()) continue;
      unmatched.push_back({rule.pattern, column, !rule.own && !rule.pattern.exact(),
                           is_new(rule.pattern, column, known)});
    }
  }
  return unmatched;
}

bool has_matched(const ExclusionRecord& record, const TablePattern& pattern,
                 const std::string& column) {
  const auto found = record.matched.find({pattern.text(), column});
  return found != record.matched.end() && found->second;
}

std::string describe(const UnmatchedColumn& unmatched) {
  const bool exact = unmatched.pattern.exact();
  return fmt::format(
      "the settings for {} name the column \"{}\", which {}; check the spelling and the case, or "
      "take it out",
      exact ? unmatched.pattern.name().text() : "table \"" + unmatched.pattern.text() + "\"",
      unmatched.column, exact ? "it does not have" : "matches no column of any such table");
}

}  // namespace walferry
