#pragma once

#include <algorithm>
#include <cstddef>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "config/config.h"

// The sections of the configuration that list columns.
namespace walferry {

using ColumnList = std::optional<std::vector<std::string>> TableConfig::*;

// Of two sections, the one with the higher prevails.
[[nodiscard]] inline std::pair<std::size_t, bool> rank(const TableRule& rule) {
  return {rule.pattern.specificity(), rule.own};
}

// The most specific section that matches one of the names, and has the column in that list.
[[nodiscard]] inline const TableRule* last_rule(const SourceConfig& source, ColumnList list,
                                                const std::string& column,
                                                const std::set<TableName>& names) {
  const TableRule* found = nullptr;
  for (const TableRule& rule : source.table_rules) {
    const auto matches = [&](const TableName& name) { return rule.pattern.matches(name); };
    const auto& listed = rule.settings.*list;
    if (listed && std::ranges::count(*listed, column) != 0 && std::ranges::any_of(names, matches)) {
      found = &rule;
    }
  }
  return found;
}

}  // namespace walferry
