#pragma once

#include <string>
#include <vector>

#include "clickhouse/unified/member_registry.h"
#include "clickhouse/encoding/target.h"

namespace walferry::clickhouse {

// The columns and query of a view over the members' `_current` views. A member that conflicts with
// an earlier one is left out. No I/O.
[[nodiscard]] std::string union_definition(const std::vector<Member>& members);

// Destination's methods for a unified table of the kind "view".
class UnionViews {
 public:
  UnionViews(Cluster& cluster, MemberRegistry& registry) : cluster_(&cluster), registry_(&registry) {}

  void enrol(const TableName& view, const std::string& hash_key, const std::string& record_source,
             const TableTarget& target);
  void evict(const TableName& view, const std::string& record_source);

 private:
  void check_names_free(const TableName& view) const;
  void install_view(const TableName& view, const std::string& record_source);

  Cluster* cluster_;
  MemberRegistry* registry_;
};

}  // namespace walferry::clickhouse
