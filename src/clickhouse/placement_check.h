#pragma once

#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "clickhouse/client/cluster.h"

namespace walferry::clickhouse {

// Whether readers, and walferry itself, will find the rows on whichever server they reach. Changes
// nothing. Thread-safe.
class PlacementCheck {
 public:
  PlacementCheck(Cluster& cluster, const DestinationConfig& config)
      : cluster_(cluster), config_(config) {}

  // For `database` and the state database. Throws kConfig, or gives the notices that no earlier
  // call has given.
  [[nodiscard]] std::vector<std::string> run(const std::string& database);

 private:
  // What is the same for every database.
  struct Surroundings {
    bool several_at_address = false;
    // The clusters in which the server has replicas.
    std::vector<std::string> clusters;
  };

  void check_on_one_server(const std::string& database, const Placement& placement);
  void notice(std::string text);

  Cluster& cluster_;
  const DestinationConfig& config_;
  std::mutex mutex_;
  std::optional<Surroundings> surroundings_;
  std::vector<std::string> notices_;
};

}  // namespace walferry::clickhouse
