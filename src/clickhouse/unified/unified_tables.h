#pragma once

#include <span>
#include <string>

#include "clickhouse/unified/member_registry.h"
#include "clickhouse/encoding/target.h"

namespace walferry::clickhouse {

// Destination's methods for a table that several sources write to, from any number of processes.
// Such a table is never swapped: columns are added and widened in place, and each member has a
// floor of its own in the view.
class UnifiedTables {
 public:
  UnifiedTables(Cluster& cluster, MemberRegistry& registry) : cluster_(&cluster), registry_(&registry) {}

  [[nodiscard]] TablePlan plan(const TableSpec& spec, std::span<const TableSpec> peers);
  [[nodiscard]] TargetPtr create(const TableSpec& spec);
  [[nodiscard]] TargetPtr alter(const TableSpec& from, const TableSpec& to, const std::string& id,
                                Version floor);
  [[nodiscard]] TargetPtr expose(const TableTarget& target, Version floor);
  // For members of one unified table.
  [[nodiscard]] std::vector<Opened> open(std::span<const TableRef> members);
  // `table` is the one that holds the rows.
  void evict(const TableName& name, const Object& table, const std::string& record_source);

 private:
  [[nodiscard]] Marker make_table(const TableSpec& spec);
  void check_marker(const TableSpec& spec, const Design& design, const Marker& marker);
  void widen_table(const TableSpec& spec, const Design& design, const Group& group);
  // The table's columns on each node.
  [[nodiscard]] std::vector<StoredColumns> read_all_columns(const TableName& name);
  // With a floor, the member goes on with the rows that it has, and null means that they are not
  // all there. With none, it is about to load them.
  [[nodiscard]] TargetPtr enrol(const TableSpec& spec, const Marker& marker,
                                std::optional<Version> floor, bool may_widen);
  [[nodiscard]] std::optional<Marker> find_marker(const TableName& name, const std::string& id);
  void install_view(const TableName& name, const Marker& marker, const std::string& record_source);

  Cluster* cluster_;
  MemberRegistry* registry_;
};

}  // namespace walferry::clickhouse
