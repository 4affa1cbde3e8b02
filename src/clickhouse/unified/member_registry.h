#pragma once

#include <functional>
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "clickhouse/ddl/derived_object.h"
#include "clickhouse/state_table.h"

namespace walferry::clickhouse {

// A unified table, or a union view, which has no id.
struct Group {
  TableName name;
  std::string id;
};

// Who takes part in each group. It is kept beside the group, in the table `_walferry_members`, so
// that processes with different configurations see each other. A member writes only its own entry.
class MemberRegistry {
 public:
  explicit MemberRegistry(Cluster& cluster) : cluster_(&cluster) {}

  // In the order of record_source.
  [[nodiscard]] std::vector<Member> read(const Group& group);
  // Reads a few rows, however many members there are.
  [[nodiscard]] std::optional<Member> find(const Group& group, const std::string& record_source);
  void put(const Group& group, const Member& member);
  void erase(const Group& group, const std::string& record_source);

  // Keeps the objects that `derive` makes from the members up to date on every node. Another
  // process may replace them at the same time from an older registry; but each reads again after it
  // writes, so the last to write goes on until they are right. `record_source` is the member that
  // has changed.
  using Derive = std::function<std::vector<DerivedObject>(const Node&, const std::vector<Member>&)>;
  void converge(const Group& group, const std::string& record_source, const Derive& derive);

  // Lets one of this process's threads at a time change the object of this name. The others would
  // only repeat its work, or make it fail.
  [[nodiscard]] std::unique_lock<std::mutex> take_turn(const TableName& name);

 private:
  [[nodiscard]] StateTable& table_of(const Group& group);
  void write(const Group& group, const std::string& record_source, std::string value);

  Cluster* cluster_;
  std::mutex mutex_;
  std::map<std::string, StateTable> tables_;
  std::map<TableName, std::mutex> turns_;
};

}  // namespace walferry::clickhouse
