#pragma once

#include <atomic>
#include <span>
#include <string>
#include <vector>

#include "clickhouse/client/cluster.h"
#include "clickhouse/client/sql.h"
#include "destination/destination.h"

namespace walferry::clickhouse {

// Keys and values in a table that is made by the first write. On a cluster they all go to one
// shard, so that a write is stored whole or not at all, and are read through any server.
class StateTable {
 public:
  // `settings` are for the table, if it has to be made.
  StateTable(Cluster& cluster, TableName name, std::vector<std::string> settings = {})
      : cluster_(&cluster), name_(std::move(name)), settings_(std::move(settings)) {}

  // Erased keys too, whose value is empty, since a later write must pass their revisions.
  [[nodiscard]] std::vector<StateEntry> read(const std::string& prefix) const {
    return read_where("startsWith(key, " + literal(prefix) + ")");
  }

  // With no value and revision 0 if the key was never written.
  [[nodiscard]] StateEntry find(const std::string& key) const {
    const std::vector<StateEntry> found = read_where("key = " + literal(key));
    return found.empty() ? StateEntry{key} : found.front();
  }

  void write(std::span<const StateEntry> entries);
  // Unless it is there.
  void create() const;
  [[nodiscard]] const TableName& name() const { return name_; }

 private:
  // Whether the table is there. Throws kConfig if another is in its place.
  [[nodiscard]] bool check_present(Server& server) const;
  [[nodiscard]] bool on_some_server() const;
  [[nodiscard]] std::vector<StateEntry> read_where(const std::string& condition) const;
  [[nodiscard]] std::vector<StateEntry> select(const std::string& condition) const;

  Cluster* cluster_;
  TableName name_;
  std::vector<std::string> settings_;
  std::atomic<bool> created_ = false;
  // On the server that is read from.
  mutable std::atomic<bool> found_ = false;
  // Each replica has only the entries that were written to it, so a read needs them all.
  mutable std::atomic<bool> stranded_ = false;
};

}  // namespace walferry::clickhouse
