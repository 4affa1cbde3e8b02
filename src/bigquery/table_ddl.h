#pragma once

#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "bigquery/history/history_catalog.h"
#include "bigquery/state_table.h"
#include "bigquery/sweeper.h"
#include "destination/destination.h"

namespace walferry::bigquery {

// The steps of TableCatalog, and joining a union view. Histories are passed on. Thread-safe.
class TableDdl {
 public:
  TableDdl(Rest& rest, Catalog& catalog, HistoryCatalog& histories, StateTable& state,
           Sweeper& sweeper)
      : rest_(rest), catalog_(catalog), histories_(histories), state_(state), sweeper_(sweeper) {}

  [[nodiscard]] TablePlan plan(const TableSpec& spec, std::span<const TableSpec> peers);
  // `former` may be null.
  [[nodiscard]] Created create(const TableRef* former, const TableSpec& spec, Version floor);
  [[nodiscard]] std::vector<Opened> open(std::span<const TableRef> tables);
  [[nodiscard]] TargetPtr alter(const TableSpec& from, const TableSpec& to, const std::string& id);
  [[nodiscard]] TargetPtr expose(const TableTarget& target, Version floor);
  void join_view(const TableName& view, const std::string& hash_key,
                 const std::string& record_source, const TableTarget& member);

 private:
  [[nodiscard]] std::optional<TableName> model_for(const TableRef* former, const TableSpec& spec);
  [[nodiscard]] std::pair<Manifest, bool> manifest_of(const TableName& id, const TableSpec& spec);
  void allow_for_lost_notes(const TableName& table, const Member& member);

  Rest& rest_;
  Catalog& catalog_;
  HistoryCatalog& histories_;
  StateTable& state_;
  Sweeper& sweeper_;
};

}  // namespace walferry::bigquery
