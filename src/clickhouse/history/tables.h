#pragma once

#include <span>
#include <vector>

#include "clickhouse/client/cluster.h"
#include "clickhouse/ddl/catalog.h"
#include "clickhouse/state_table.h"
#include "destination/destination.h"

namespace walferry::clickhouse::history {

// TableCatalog's methods for histories. As with any table, each looks at what the server has and
// does what is missing.
class Tables {
 public:
  Tables(Cluster& cluster, StateTable& announcements)
      : cluster_(cluster), announcements_(announcements) {}

  [[nodiscard]] TablePlan plan(const TableSpec& spec);
  [[nodiscard]] Created create(const TableSpec& spec);
  // As in HistoryStore.
  void hash_versions(const TableSpec& spec, const HashedColumns& columns);
  [[nodiscard]] std::vector<Opened> open(std::span<const TableRef> tables);
  [[nodiscard]] TargetPtr alter(const TableSpec& from, const TableSpec& to, const std::string& id);
  void remove(const TableSpec& spec);

 private:
  [[nodiscard]] const Node& node() const { return cluster_.nodes().front(); }
  [[nodiscard]] Objects survey(const TableSpec& spec) const;
  // Throws kConfig if the history cannot be where the spec says.
  [[nodiscard]] Objects survey_for_creation(const TableSpec& spec) const;
  [[nodiscard]] Object make_new(const TableSpec& spec, std::vector<std::string>& statements) const;
  // These two give false if they cannot take the table to the spec.
  [[nodiscard]] bool change_in_place(const TableSpec& from, const TableSpec& to);
  [[nodiscard]] bool rebuild(const TableSpec& spec, const HashedColumns& hashable = {});
  // Also drops what is staged.
  [[nodiscard]] TargetPtr install_views(const TableSpec& spec);

  Cluster& cluster_;
  StateTable& announcements_;
};

}  // namespace walferry::clickhouse::history
