#include "plan/allow_lists.h"

#include <fmt/core.h>

#include <utility>

#include "plan/table_rules.h"

namespace walferry {

const TableRule* allow_list_of(const SourceConfig& source, const TableName& table) {
  const TableRule* found = nullptr;
  for (const TableRule& rule : source.table_rules) {
    if (rule.settings.columns && rule.pattern.matches(table)) found = &rule;
  }
  return found;
}

AllowLists::AllowLists(const SourceConfig& source, TableName table,
                       const std::set<TableName>& other_names)
    : source_(source), table_(std::move(table)), own_(allow_list_of(source, table_)) {
  for (const TableName& name : other_names) {
    const TableRule* rule = allow_list_of(source, name);
    // A section that also matches the table itself has had its say in `own_`.
    if (rule != nullptr && !rule->pattern.matches(table_)) others_.push_back(rule);
  }
}

bool AllowLists::is_asked_for(const std::string& column) const {
  const TableRule* include = last_rule(source_, &TableConfig::include_columns, column, {table_});
  return include != nullptr && include->pattern.exact();
}

const TableRule* AllowLists::omitting(const std::string& column) const {
  if (empty()) return nullptr;
  const TableRule* include = last_rule(source_, &TableConfig::include_columns, column, {table_});
  const auto omits = [&](const TableRule* rule) {
    return !has(*rule->settings.columns, column) &&
           (include == nullptr || rank(*rule) > rank(*include));
  };
  if (own_ != nullptr && omits(own_)) return own_;
  const auto other = std::ranges::find_if(others_, omits);
  return other == others_.end() || is_asked_for(column) ? nullptr : *other;
}

void AllowLists::decide(const postgres::SourceTable& table, ExclusionRecord::Table& memory,
                        Exclusions::Table& decision) const {
  const auto listed = std::exchange(memory.listed, {});
  const auto unlisted = std::exchange(memory.unlisted, {});
  if (empty()) return;
  for (const postgres::SourceColumn& column : table.columns) {
    std::string name = column.name;
    const bool omitted = omitting(name) != nullptr;
    // Its earlier name counts where that gives what it gave, and the present one gives otherwise.
    const auto& earlier = omitted ? listed : unlisted;
    if (const auto was = earlier.find(column.id); was != earlier.end() &&
                                                  (omitting(was->second) == nullptr) == omitted &&
                                                  !is_asked_for(name)) {
      name = was->second;
    }
    const TableRule* rule = omitting(name);
    (rule == nullptr ? memory.listed : memory.unlisted)[column.id] = name;
    if (rule == nullptr || !decision.columns.emplace(column.id, name).second) continue;
    if (rule == own_ && name == column.name) continue;
    const std::string cause =
        name != column.name
            ? fmt::format("it was called {}, which `columns` does not list", name)
            : fmt::format(
                  "it is not among the `columns` of {}, an earlier name of this table, or "
                  "a parent, child or twin of it",
                  rule->pattern.text());
    decision.notices.push_back(
        fmt::format("{}: the column {} is left out, because {}; to copy it, {}", table_.text(),
                    column.name, cause, advice_to_include(table_, column.name)));
  }
}

}  // namespace walferry
