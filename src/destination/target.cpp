#include "destination/target.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/log.h"

namespace walferry {

void count_alteration(std::vector<Alteration>& alterations, std::string_view rule,
                      const TableSpec& spec, const RowBatch& rows, std::size_t row,
                      std::size_t column) {
  constexpr std::size_t kKeysNamed = 5;
  const std::string& name = spec.columns[column].name;
  auto found = std::ranges::find_if(alterations, [&](const Alteration& alteration) {
    return alteration.column == name && alteration.rule == rule;
  });
  if (found == alterations.end()) found = alterations.insert(found, {name, std::string(rule)});
  ++found->count;
  if (found->keys.size() < kKeysNamed) found->keys.push_back(describe_key(spec, rows, row));
}

void log_alterations(std::string_view label, std::span<const Alteration> alterations) {
  for (const auto& [column, rule, count, keys] : alterations) {
    log::warn("{}: column {}: {}, in {} {}: {}{}", label, column, rule, count,
              count == 1 ? "row" : "rows", fmt::join(keys, ", "),
              count > keys.size() ? ", ..." : "");
  }
}

}  // namespace walferry
