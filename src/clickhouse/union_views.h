#pragma once

#include <string>
#include <vector>

#include "clickhouse/roster.h"
#include "clickhouse/target.h"

namespace walferry::clickhouse {

// The columns and query of a view over the members' `_current` views. A member that conflicts with
// an earlier one is left out. No I/O.
[[nodiscard]] std::string union_definition(const std::vector<Member>& members);

// Destination's methods for a unified table of the kind "view".
class UnionViews {
 public:
  UnionViews(Cluster& cluster, Roster& roster) : cluster_(&cluster), roster_(&roster) {}

  void enrol(const TableName& view, const std::string& hash_key, const std::string& record_source,
             const TableTarget& target);
  void evict(const TableName& view, const std::string& record_source);

 private:
  void check_names_free(const TableName& view) const;
  void publish_view(const TableName& view, const std::string& record_source);

  Cluster* cluster_;
  Roster* roster_;
};

}  // namespace walferry::clickhouse
