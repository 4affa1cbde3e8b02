#pragma once

#include <mutex>
#include <set>
#include <string>
#include <utility>

#include "clickhouse/cluster.h"

namespace walferry::clickhouse {

// Finds out what the ClickHouse user may not do before it is first needed, which may be long after
// the start. Thread-safe.
class Access {
 public:
  Access(Cluster& cluster, std::string state_database)
      : cluster_(&cluster), state_database_(std::move(state_database)) {}

  // Throws kConfig, with the grants that are missing for tables in `database`. A server that is too
  // old to tell passes.
  void check(const std::string& database);

 private:
  Cluster* cluster_;
  std::string state_database_;
  std::mutex mutex_;
  std::set<std::string> passed_;
};

}  // namespace walferry::clickhouse
