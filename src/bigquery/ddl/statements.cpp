#include "bigquery/ddl/statements.h"

#include <fmt/format.h>

#include <span>

#include "base/each_of.h"
#include "bigquery/ddl/manifest_edits.h"
#include "bigquery/ddl/partitioning.h"

namespace walferry::bigquery {

std::vector<std::string> table_statements(std::string_view project, const Manifest& before,
                                          const Manifest& after, const TableName& table) {
  const Generation& generation = *after.find(table);
  const Generation* old = before.find(table);
  const auto fields = std::span(generation.fields).subspan(old != nullptr ? old->fields.size() : 0);
  std::vector<std::string> added = each_of(fields, [](const Field& field) {
    return quote_name(field.name) + " " + type_name(field.type);
  });
  const std::string name = quote_table(project, table);
  if (old != nullptr) {
    if (added.empty()) return {};
    return {fmt::format("ALTER TABLE {} ADD COLUMN {}", name, fmt::join(added, ", ADD COLUMN "))};
  }
  const auto listed = [](const std::vector<std::string>& names) {
    return fmt::format("{}", fmt::join(each_of(names, quote_name), ", "));
  };
  const TableDefinition definition = define_table(after.kind, generation);
  if (!definition.key.empty()) {
    added.push_back("PRIMARY KEY (" + listed(definition.key) + ") NOT ENFORCED");
  }
  std::string sql = fmt::format("CREATE TABLE {} (\n  {}\n)", name, fmt::join(added, ",\n  "));
  if (!definition.partitioning.field.empty())
    sql += " PARTITION BY " + partitioning_sql(definition);
  if (!definition.clustering.empty()) sql += " CLUSTER BY " + listed(definition.clustering);
  return {sql};
}

}  // namespace walferry::bigquery
