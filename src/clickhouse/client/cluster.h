#pragma once

#include <atomic>
#include <functional>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "base/guarded.h"
#include "clickhouse/client/server.h"
#include "clickhouse/client/sql.h"
#include "clickhouse/client/topology.h"

namespace walferry::clickhouse {

class Cluster;

// Where one round of DDL goes: a server, which may pass it on to the whole cluster.
struct Node {
  Cluster* cluster = nullptr;
  Server* server = nullptr;
  std::string on_cluster;  // " ON CLUSTER name", or empty.

  // Returns once every server has carried the statement out, but for replicas that are down.
  void execute(std::string_view statement, Settings settings = {}) const;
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
  [[nodiscard]] std::string shards() { return topology()->shards(); }
  [[nodiscard]] Placement placement(const std::string& database) {
    return topology()->of(database);
  }
  // Before tables are made, since the user may have made their database after the last look.
  void refresh();

  // The MergeTree table behind the one that readers know.
  [[nodiscard]] TableName storage(const TableName& table) const {
    return {table.space, sharded() ? table.table + "_local" : table.table};
  }

  // `path` tells this table's replicas from those of any other. Throws kConfig if no table may be
  // made in the database.
  [[nodiscard]] std::string engine(const std::string& database, std::string_view path,
                                   std::string_view arguments);
  // Settings for a table whose inserts must survive a power cut, and be cheap to make often.
  [[nodiscard]] std::vector<std::string> table_settings() const;
  // Those of `wanted` that the server has, as they are written for a table.
  [[nodiscard]] std::vector<std::string> known_settings(
      std::initializer_list<std::pair<std::string_view, int>> wanted) const;

  // A table over all shards, for FROM.
  [[nodiscard]] std::string across_shards(const TableName& table) const {
    return sharded() ? "cluster(" + arguments(name(), table) + ")" : identifier(table);
  }
  // A table over all the servers that hold `database`. A query of it fails while one is down,
  // unless it has the settings from `sparing`, which let it do without replicas.
  [[nodiscard]] std::string across_servers(const std::string& database, const TableName& table);
  [[nodiscard]] Settings sparing(const std::string& database);
  // The same for a query that each server runs whole.
  [[nodiscard]] std::string on_each_server(const std::string& database, const std::string& query);
  // All of a table's rows, at least once, after `await_rows`. It needs one replica of each shard.
  [[nodiscard]] std::string all_rows(const TableName& table);

  // Returns once every replica that is up has fetched the rows that are stored by now.
  void catch_up(const TableName& table);
  // Returns once a read through any server has those rows.
  void await_rows(const TableName& table);
  // Calls `read` with what follows FROM, and settings, for a read of all that the replicas have
  // between them. It waits for none to catch up, so it suits a frequent read that takes the newest
  // version of a key.
  using Read = std::function<void(const std::string&, Settings)>;
  void read_pooled(const TableName& table, const Read& read);

  // What follows INSERT INTO, to put each row on the shard that the expression picks.
  [[nodiscard]] std::string insert_target(const TableName& table, std::string_view shard_by) const;
  // Calls `send` with the settings for an insert into the database; and again with others, if one
  // of two replicas keeps it from a quorum.
  void insert(const std::string& database, const std::function<void(Settings)>& send);

 private:
  friend struct Node;

  struct Attendance {
    std::multiset<std::string> up;
    std::size_t down = 0;
  };

  [[nodiscard]] std::shared_ptr<const Topology> topology();
  [[nodiscard]] std::shared_ptr<const Topology> read_topology();
  [[nodiscard]] static std::string arguments(const std::string& cluster, const TableName& table);
  // For a statement that says ON CLUSTER, where the servers are replicas.
  void execute_on(const std::string& cluster, std::string_view statement, Settings settings);
  [[nodiscard]] Attendance take_attendance(const std::string& cluster) const;
  // How many replicas must have an insert for it to count, where that is walferry's to say.
  [[nodiscard]] std::size_t least_quorum(const Placement& placement) const;

  ClickHouseConfig config_;
  std::string state_database_;
  Clock::duration timeout_;
  std::vector<std::unique_ptr<Server>> servers_;
  std::vector<Node> nodes_;
  Guarded<std::shared_ptr<const Topology>> topology_;
  // The last statement ON CLUSTER timed out on servers that are down.
  std::atomic<bool> some_are_down_ = false;
  // Each table that a pooled read has had catch up since all were last seen up, and on which
  // servers.
  Guarded<std::map<TableName, std::multiset<std::string>>> caught_up_on_;
  // Until then, inserts into a pair of replicas wait for only one.
  Guarded<Clock::time_point> alone_until_;
};

}  // namespace walferry::clickhouse
