#pragma once

#include <mutex>
#include <set>
#include <string>
#include <utility>

#include "clickhouse/client/cluster.h"

namespace walferry::clickhouse {

// Finds out what the ClickHouse user may not do before it is first needed, which may be long after
// the start. Thread-safe.
class Access {
 public:
  Access(Cluster& cluster, const DestinationConfig& config)
      : cluster_(&cluster), state_database_(config.state_database), fresh_(config.fresh) {}

  // Throws kConfig, with the grants that are missing for tables in `database`. A server that is too
  // old to tell passes.
  void check(const std::string& database);

 private:
  Cluster* cluster_;
  std::string state_database_;
  bool fresh_;
  std::mutex mutex_;
  std::set<std::string> passed_;
};

}  // namespace walferry::clickhouse
