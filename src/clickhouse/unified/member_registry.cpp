#include "clickhouse/unified/member_registry.h"

#include <algorithm>
#include <chrono>

#include "base/error.h"
#include "base/lease_check.h"
#include "clickhouse/ddl/overlay.h"
#include "clickhouse/client/sql.h"

namespace walferry::clickhouse {
namespace {

std::string prefix_of(const Group& group) {
  return identifier(group.name.table) + "/" + group.id + "/";
}

}  // namespace

std::vector<Member> MemberRegistry::read(const Group& group) {
  std::vector<Member> members;
  for (const StateEntry& entry : table_of(group).read(prefix_of(group))) {
    if (!entry.value.empty()) members.push_back(parse_member(entry.value));
  }
  return members;
}

void MemberRegistry::put(const Group& group, const Member& member) {
  write(group, member.record_source, format_member(member));
}

void MemberRegistry::erase(const Group& group, const std::string& record_source) {
  write(group, record_source, "");
}

void MemberRegistry::write(const Group& group, const std::string& record_source, std::string value) {
  using std::chrono::microseconds;
  // The clock puts this write above one that failed and may yet arrive; the stored revision, above
  // one from a clock that ran ahead.
  const auto now = std::chrono::system_clock::now().time_since_epoch();
  StateEntry entry{prefix_of(group) + record_source, std::move(value),
                   static_cast<std::uint64_t>(duration_cast<microseconds>(now).count())};
  StateTable& table = table_of(group);
  for (const StateEntry& stored : table.read(entry.key)) {
    if (stored.key != entry.key) continue;
    if (stored.value == entry.value) return;
    entry.revision = std::max(entry.revision, stored.revision + 1);
  }
  // It would outrank a successor's entry, and so counts as DDL.
  LeaseCheck::pass();
  table.write({&entry, 1});
}

void MemberRegistry::converge(const Group& group, const std::string& record_source, const Derive& derive) {
  constexpr int kRounds = 50;
  std::unique_lock lock(mutex_);
  std::mutex& turn = turns_[group.name];
  lock.unlock();
  const std::scoped_lock our_turn(turn);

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

StateTable& MemberRegistry::table_of(const Group& group) {
  const std::scoped_lock lock(mutex_);
  auto& table = tables_[group.name.space];
  if (!table) {
    table =
        std::make_unique<StateTable>(*cluster_, TableName{group.name.space, "_walferry_members"});
  }
  return *table;
}

const Member* find_member(const std::vector<Member>& members, const std::string& record_source) {
  const auto found = std::ranges::find(members, record_source, &Member::record_source);
  return found == members.end() ? nullptr : &*found;
}

void check_record_source(const Group& group, const std::vector<Member>& members,
                         const Member& member) {
  const Member* holder = find_member(members, member.record_source);
  if (holder == nullptr || holder->owner == member.owner) return;
  fail(Fault::kConfig,
       "{}: both \"{}\" and \"{}\" would write under the record_source \"{}\", and replace each "
       "other's rows; set `record_source` so that they differ, or `evict` the first",
       group.name.text(), holder->owner, member.owner, member.record_source);
}

}  // namespace walferry::clickhouse
