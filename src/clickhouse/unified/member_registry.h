#pragma once

#include <algorithm>
#include <chrono>
#include <functional>
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "base/error.h"
#include "base/lease_check.h"
#include "clickhouse/client/sql.h"
#include "clickhouse/ddl/derived_object.h"
#include "clickhouse/state_table.h"

namespace walferry::clickhouse {

// A unified table, or a union view, which has no id.
struct Group {
  TableName name;
  std::string id;
};

[[nodiscard]] inline TableName members_table(const std::string& database) {
  return {database, "_walferry_members"};
}

// Who takes part in each group. It is kept beside the group, in the table `_walferry_members`, so
// that processes with different configurations see each other. A member writes only its own entry.
class MemberRegistry {
 public:
  explicit MemberRegistry(Cluster& cluster) : cluster_(&cluster) {}

  // In the order of record_source.
  [[nodiscard]] std::vector<Member> read(const Group& group) {
    std::vector<Member> members;
    for (const StateEntry& entry : table_of(group).read(prefix_of(group))) {
      if (!entry.value.empty()) members.push_back(parse_member(entry.value));
    }
    return members;
  }

  // Reads a few rows, however many members there are.
  [[nodiscard]] std::optional<Member> find(const Group& group, const std::string& record_source) {
    const StateEntry entry = table_of(group).find(prefix_of(group) + record_source);
    return entry.value.empty() ? std::nullopt : std::optional(parse_member(entry.value));
  }

  void put(const Group& group, const Member& member) {
    write(group, member.record_source, format_member(member));
  }

  void erase(const Group& group, const std::string& record_source) {
    write(group, record_source, "");
  }

  // Keeps the objects that `derive` makes from the members up to date on every node. Another
  // process may replace them at the same time from an older registry; but each reads again after it
  // writes, so the last to write goes on until they are right. `record_source` is the member that
  // has changed.
  using Derive = std::function<std::vector<DerivedObject>(const Node&, const std::vector<Member>&)>;
  void converge(const Group& group, const std::string& record_source, const Derive& derive) {
    constexpr int kRounds = 50;
    const auto turn = take_turn(current_view(group.name));
    const Spares spares(group.name, record_source);
    for (int round = 0; round < kRounds; ++round) {
      const std::vector<Member> members = read(group);
      bool replaced = false;
      for (const Node& node : cluster_->nodes()) {
        const std::vector<DerivedObject> derived_objects = derive(node, members);
        std::vector<TableName> names = {group.name, overlay_name(group.name)};
        for (const DerivedObject& derived : derived_objects) names.push_back(derived.name);
        const Objects objects = look_up(*node.server, names, spares.prefix.table);
        replaced = install(node, derived_objects, objects, spares) || replaced;
      }
      if (!replaced) return;
    }
    fail(Fault::kTransient, "{}: other processes keep changing its view", group.name.text());
  }

  // Lets one of this process's threads at a time change the object of this name. The others would
  // only repeat its work, or make it fail.
  [[nodiscard]] std::unique_lock<std::mutex> take_turn(const TableName& name) {
    std::unique_lock lock(mutex_);
    std::mutex& turn = turns_[name];
    lock.unlock();
    return std::unique_lock(turn);
  }

 private:
  static std::string prefix_of(const Group& group) {
    return identifier(group.name.table) + "/" + group.id + "/";
  }

  // The server reads whole granules, which by default would hold every member's entry.
  [[nodiscard]] StateTable& table_of(const Group& group) {
    const std::scoped_lock lock(mutex_);
    const std::string& space = group.name.space;
    return tables_
        .try_emplace(space, *cluster_, members_table(space),
                     std::vector<std::string>{"index_granularity = 4"})
        .first->second;
  }

  void write(const Group& group, const std::string& record_source, std::string value) {
    StateTable& table = table_of(group);
    StateEntry entry = table.find(prefix_of(group) + record_source);
    if (entry.value == value) return;
    entry.value = std::move(value);
    // The clock puts this write above one that failed and may yet arrive; the stored revision,
    // above one from a clock that ran ahead.
    const auto now = duration_cast<std::chrono::microseconds>(
        std::chrono::system_clock::now().time_since_epoch());
    entry.revision = std::max<std::uint64_t>(now.count(), entry.revision + 1);
    // It would outrank a successor's entry, and so counts as DDL.
    LeaseCheck::pass();
    table.write({&entry, 1});
  }

  Cluster* cluster_;
  std::mutex mutex_;
  std::map<std::string, StateTable> tables_;
  std::map<TableName, std::mutex> turns_;
};

}  // namespace walferry::clickhouse
