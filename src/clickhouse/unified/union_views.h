#pragma once

#include <string>

#include "clickhouse/encoding/target.h"
#include "clickhouse/unified/member_registry.h"

// Destination's methods for a unified table of the kind "view".
namespace walferry::clickhouse {

void join_union(Cluster& cluster, MemberRegistry& registry, const TableName& view,
                const std::string& hash_key, const std::string& record_source,
                const TableTarget& target);
void leave_union(MemberRegistry& registry, const TableName& view, const std::string& record_source);

}  // namespace walferry::clickhouse
