#include "check/type_notices.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>

#include "base/each_of.h"
#include "model/typing.h"
#include "plan/type_rules.h"

namespace walferry {

void check_typing(Survey& survey, TableCatalog& destination) {
  std::map<TableName, std::set<std::string>> gains;
  for (const auto& [key, desired] : survey.selection.desired) {
    const auto known = survey.record.tables.find(key);
    if (known == survey.record.tables.end() || !awaits_retyping(known->second.spec)) continue;
    try {
      for (std::string& column : destination.gains(desired.spec)) {
        gains[desired.source_table].insert(std::move(column));
      }
    } catch (const Error& error) {
      // The table's plan has the same complaint about its settings.
      if (error.fault() != Fault::kConfig) throw;
    }
  }
  if (gains.empty()) return;
  const auto tables = each_of(gains, [](const auto& table) {
    return fmt::format("{} ({})", table.first.text(), fmt::join(table.second, ", "));
  });
  survey.findings.push_back(
      {Finding::Severity::kNotice, Fault::kConfig, survey.setup.source.name,
       fmt::format("these columns keep the types of an earlier release, and would sum, sort and "
                   "compare as at the source after `walferry resync --retype`: {}",
                   fmt::join(tables, ", "))});
}

void check_type_rules(Preflight& result) {
  std::map<std::string, bool> used;
  for (const Survey& survey : result.sources) {
    const std::vector<std::string> unused = unused_rules(survey.setup.source.types, survey.catalog);
    for (const auto& [name, type] : survey.setup.source.types) {
      used[name] = used[name] || std::ranges::count(unused, name) == 0;
    }
  }
  for (const auto& [name, is_used] : used) {
    if (is_used) continue;
    result.findings.push_back(
        {Finding::Severity::kNotice, Fault::kConfig, "",
         fmt::format("[types] has a rule for \"{}\", which no column that is copied has; check "
                     "the spelling",
                     name)});
  }
}

}  // namespace walferry
