#pragma once

#include <algorithm>
#include <string>

#include "postgres/catalog/catalog.h"

// Guesses, from names and columns alone, whether one table was made as a copy of another.
namespace walferry {

[[nodiscard]] inline bool has_column(const postgres::SourceTable& table, const std::string& name) {
  return std::ranges::count(table.columns, name, &postgres::SourceColumn::name) != 0;
}

// As users_new or _users_gho is named after users.
[[nodiscard]] inline bool is_named_after(const TableName& twin, const TableName& original) {
  return twin.space == original.space && twin.table != original.table &&
         twin.table.find(original.table) != std::string::npos;
}

[[nodiscard]] inline std::size_t shared_columns(const postgres::SourceTable& table,
                                                const postgres::TableEntry& other) {
  return std::ranges::count_if(other.column_names,
                               [&](const std::string& name) { return has_column(table, name); });
}

// A migration tool makes a twin of a table, named after it, and alters that before it is seen.
[[nodiscard]] inline bool is_twin(const postgres::SourceTable& table,
                                  const postgres::TableEntry& original) {
  if (!is_named_after(table.entry.name, original.name)) return false;
  const std::size_t shared = shared_columns(table, original);
  return shared != 0 && shared + 1 >= original.column_names.size();
}

// Whether it is a twin, or has nothing but some of the original's columns.
[[nodiscard]] inline bool looks_copied(const postgres::SourceTable& table,
                                       const postgres::TableEntry& original) {
  if (table.entry.oid == original.oid) return false;
  const auto tells = [](const postgres::SourceColumn& column) { return column.name != "id"; };
  return is_twin(table, original) || (std::ranges::any_of(table.columns, tells) &&
                                      shared_columns(table, original) == table.columns.size());
}

}  // namespace walferry
