#pragma once

#include <string>

#include "clickhouse/encoding/target.h"
#include "clickhouse/unified/member_registry.h"

namespace walferry::clickhouse {

// Destination's methods for a unified table of the kind "view".
class UnionViews {
 public:
  UnionViews(Cluster& cluster, MemberRegistry& registry)
      : cluster_(&cluster), registry_(&registry) {}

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
