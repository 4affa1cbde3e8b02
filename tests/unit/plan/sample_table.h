#pragma once

#include <string>
#include <vector>

#include "plan/table_plan.h"
#include "state/record.h"

namespace walferry {

// A published table t (id int PRIMARY KEY, body text, n int NOT NULL), to be changed by a test.
struct SampleTable {
  static constexpr postgres::Oid kOid = 100;
  static constexpr postgres::Oid kInt = 23;
  static constexpr postgres::Oid kText = 25;

  SampleTable() {
    catalog.server_version = 150000;
    catalog.publication = {1, true, true, true, true, false};
    table.entry = {kOid, {"public", "t"}};
    table.entry.listed = table.published = true;
    table.entry.covered = table.entry.owned = true;
    catalog.entries[kOid] = table.entry;
    table.indexes = {{"t_pkey", 101, {"id"}, true, true}};
    table.leaves = {{kOid, table.entry.name, 500, "", 0, false, false, {"id"}}};
    add("id", kInt).not_null = true;
    add("body", kText);
    add("n", kInt).not_null = true;
  }

  postgres::SourceColumn& add(const std::string& name, postgres::Oid type) {
    table.column_stamp += "+";
    return table.columns.emplace_back(postgres::SourceColumn{
        ++table.last_column, name, type, -1, {type == kText ? Kind::kText : Kind::kInt32}});
  }

  [[nodiscard]] DesiredTable desired() const {
    std::vector<std::string> notices;
    const MethodChoice choice = choose_method(catalog, table, source, settings, limits);
    return plan_table(catalog, table, source, settings, choice, excluded, hashed, nullptr, false,
                      notices);
  }

  [[nodiscard]] TableRecord loaded() const {
    const DesiredTable now = desired();
    TableRecord state{now.source_table, now.spec, now.shape};
    state.stale = false;
    state.loaded = true;
    return state;
  }

  postgres::Catalog catalog;
  postgres::SourceTable table;
  SourceConfig source;
  TableConfig settings;
  MethodLimits limits{"all", true};
  ExcludedColumns excluded;
  ExcludedColumns hashed;
};

}  // namespace walferry
