#pragma once

#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "clickhouse/client/server.h"
#include "clickhouse/client/sql.h"

namespace walferry::clickhouse {

// Where one round of DDL goes: a server, which may pass it on to the whole cluster.
struct Node {
  Server* server = nullptr;
  std::string on_cluster;  // " ON CLUSTER name", or empty.
};

// The destination's servers, and all that differs between one server and many. Thread-safe.
class Cluster {
 public:
  explicit Cluster(const DestinationConfig& config);

  void connect();

  // Takes all inserts and reads.
  [[nodiscard]] Server& entry() const { return *servers_.front(); }
  // Always in the same order, so that processes that race meet on the first.
  [[nodiscard]] const std::vector<Node>& nodes() const { return nodes_; }
  [[nodiscard]] const Features& features() const { return entry().facts().features; }
  // Empty for a single server.
  [[nodiscard]] const std::string& name() const { return config_.cluster; }
  [[nodiscard]] bool sharded() const { return !name().empty(); }
  // The shards' weights. Under other weights a key belongs to another shard.
  [[nodiscard]] const std::string& shards() { return topology().shards; }

  // The MergeTree table behind the one that readers know.
  [[nodiscard]] TableName storage(const TableName& table) const {
    return {table.space, sharded() ? table.table + "_local" : table.table};
  }

  // `path` tells this table's replicas from those of any other.
  [[nodiscard]] std::string engine(std::string_view path, std::string_view arguments);
  // Settings for a table whose inserts must survive a power cut, and be cheap to make often.
  [[nodiscard]] std::vector<std::string> table_settings() const;
  // Those of `wanted` that the server has, as they are written for a table.
  [[nodiscard]] std::vector<std::string> known_settings(
      std::initializer_list<std::pair<std::string_view, int>> wanted) const;
  // What follows SETTINGS in a query that uses FINAL.
  [[nodiscard]] std::string final_settings(bool with_overlay = false) const;

  // A table over all shards, or over all servers, for FROM.
  [[nodiscard]] std::string across_shards(const TableName& table) const {
    return sharded() ? "cluster(" + arguments(table) + ")" : identifier(table);
  }

  [[nodiscard]] std::string across_servers(const TableName& table) const {
    return sharded() ? "clusterAllReplicas(" + arguments(table) + ")" : identifier(table);
  }

  // What follows INSERT INTO, to put each row on the shard that the expression picks.
  [[nodiscard]] std::string insert_target(const TableName& table, std::string_view shard_by) const;
  [[nodiscard]] Settings insert_settings();
  [[nodiscard]] bool replicated() { return topology().replicated; }

 private:
  struct Topology {
    std::string shards;
    bool replicated = false;
  };

  [[nodiscard]] const Topology& topology();
  [[nodiscard]] Topology read_topology() const;
  [[nodiscard]] std::string arguments(const TableName& table) const;

  ClickHouseConfig config_;
  std::vector<std::unique_ptr<Server>> servers_;
  std::vector<Node> nodes_;
  std::mutex mutex_;
  std::optional<Topology> topology_;
};

}  // namespace walferry::clickhouse
