#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "base/timing.h"
#include "clickhouse/client/server.h"

// Which servers hold a database, and what copies its rows between them.
namespace walferry::clickhouse {

enum class Replication : std::uint8_t {
  kNone,      // One server; or a cluster in which an insert itself goes to each replica.
  kTables,    // Replicated* engines, with a Keeper path that walferry chooses.
  kDatabase,  // A Replicated database, which passes DDL on and chooses the paths.
  kCloud,     // The service chooses the engines, and each insert is stored for all.
};

struct Placement {
  Replication replication = Replication::kNone;
  // The cluster that has all its servers. Empty if only the one at the address is known.
  std::string cluster;
  // Of the shard that has fewest. 0 if that is not known.
  std::size_t replicas = 1;
  // What follows the database's name in the statement that makes it, on a server by itself.
  std::string creation;
  // Why no table may be made there; empty if one may.
  std::string refusal;

  [[nodiscard]] bool replicated() const { return replication != Replication::kNone; }
  [[nodiscard]] bool has_replicated_engines() const {
    return replication == Replication::kTables || replication == Replication::kDatabase;
  }
  // Whether a request can reach a server that has not yet carried out what another has.
  [[nodiscard]] bool can_lag() const { return replicated() && !cluster.empty(); }
};

// What the servers said of themselves at one moment.
class Topology {
 public:
  // Throws kConfig if the configuration names no cluster of theirs, or contradicts it.
  Topology(Server& server, const ClickHouseConfig& config, const std::string& state_database);

  // Also for a database that is yet to be made.
  [[nodiscard]] Placement of(const std::string& database) const;
  // The weights of the configured cluster's shards.
  [[nodiscard]] const std::string& shards() const { return shards_; }
  [[nodiscard]] std::size_t servers() const { return servers_; }
  // Whether an insert into the configured cluster goes to only one replica of a shard.
  [[nodiscard]] bool replicates_tables() const { return usual_.replicated(); }
  // Replicas come and go, but a server by itself need not be asked again.
  [[nodiscard]] bool is_due() const;
  [[nodiscard]] Clock::duration age() const { return Clock::now() - read_at_; }

 private:
  struct Size {
    std::size_t shards = 0;
    std::size_t servers = 0;
  };

  void read_cluster(Server& server);
  void read_sizes(Server& server, const std::vector<std::string>& clusters);
  [[nodiscard]] Placement across(Replication replication, const std::string& cluster) const;
  [[nodiscard]] Placement in_replicated(const std::string& database) const;
  [[nodiscard]] Placement beside_model(const std::string& database) const;

  const ClickHouseConfig* config_;
  Clock::time_point read_at_ = Clock::now();
  // For a database that is not Replicated.
  Placement usual_;
  std::string shards_;
  std::size_t servers_ = 1;
  // Each database, with its engine and arguments if it is Replicated.
  std::map<std::string, std::string> databases_;
  // The Replicated database after which others are made.
  std::string model_;
  // Not where walferry's progress is on this server alone, as its tables then may be.
  bool follows_model_ = false;
  // Of Cloud's cluster, or of each Replicated database's.
  std::map<std::string, Size> sizes_;
};

}  // namespace walferry::clickhouse
