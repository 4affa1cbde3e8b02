#pragma once

#include <functional>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "base/guarded.h"
#include "clickhouse/client/cluster.h"
#include "clickhouse/ddl/records.h"

// Replicas carry DDL out each in its own time, and a request may reach any of them. So what one
// server shows counts only once the others that are up show the same.
namespace walferry::clickhouse {

// What each server that holds a table's database has of that table.
struct Census {
  struct Sighting {
    std::string server;
    std::string table;
    Marker marker;
    std::string columns;  // A hash of their names and types.
  };

  std::size_t listed = 0;  // The servers, with those that are down.
  std::set<std::string> reached;
  std::vector<Sighting> sightings;
};

// Of the table with this name, and of those whose names start with `prefix`.
[[nodiscard]] Census take_census(Cluster& cluster, const TableName& name,
                                 const std::string& prefix = {});

// Why the replicas do not all show table `id` of the spec's name `table` alike; none if they do, or
// if none has it. With no id, it is about whichever tables have that name.
[[nodiscard]] std::optional<Error> find_lag(Cluster& cluster, const TableName& table,
                                            const std::string& id);
// Returns once there is none. Throws kTransient if that takes too long.
void await_replicas(Cluster& cluster, const TableName& table, const std::string& id);

// A replica that was down takes inserts as soon as it is back, before it has caught up with the
// swaps and renames that it missed. Under a table's name it may still have the one that was
// replaced, and rows that went there would be lost. Thread-safe.
class InsertGuard {
 public:
  explicit InsertGuard(Cluster& cluster) : cluster_(&cluster) {}

  // Calls `insert`, and returns only if that has gone to table `id`. Once every server has been
  // seen with it, this costs nothing.
  void run(const TableName& name, const std::string& id, const std::function<void()>& insert);

 private:
  Cluster* cluster_;
  Guarded<std::set<std::pair<TableName, std::string>>> everywhere_;
};

}  // namespace walferry::clickhouse
