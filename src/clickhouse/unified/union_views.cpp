#include <algorithm>
#include <limits>
#include <map>
#include <utility>

#include "base/each_of.h"
#include "base/error.h"
#include "clickhouse/client/sql.h"
#include "clickhouse/history/views.h"
#include "clickhouse/room.h"
#include "clickhouse/unified/shared_columns.h"
#include "clickhouse/unified/unified_tables.h"

namespace walferry::clickhouse {
namespace {

using Claim = Member::Claim;

// One of the views of a union, and the view of each member that it reads.
struct Reading {
  TableName name;
  TableName (*view_of)(const TableName&) = nullptr;
  // Beside the source's.
  StoredColumns columns = {};
  // Then it can list no columns, and so has no kExactColumn.
  bool takes_moment = false;
};

// The members' current rows, or their histories.
struct Union {
  Union(const TableName& name, bool of_histories) {
    if (of_histories) {
      group = {history_view(name), "history"};
      role = Role::kHistoryUnion;
      readings = {{history_view(name), history_view, history::period_columns()},
                  {as_of_view(name), as_of_view, {}, true},
                  {snapshot_view(name), snapshot_view}};
    } else {
      group = {name};
      // Under both names, so that queries stay as they are when the view becomes a table.
      readings = {{name, current_view}, {current_view(name), current_view}};
    }
  }

  Group group;
  Role role = Role::kUnionView;
  std::vector<Reading> readings;
};

// Between a time of day and PostgreSQL's text for it.
std::string convert_time(const std::string& value, const StoredType& to) {
  const std::string one = to.array ? "_walferry_time" : value;
  const std::string other = to.family == Family::kTime64
                                ? fmt::format("toTime64({}, {})", one, to.scale)
                                : fmt::format("replaceRegexpOne(toString({}), '[.]?0*$', '')", one);
  return to.array ? fmt::format("arrayMap({} -> {}, {})", one, other, value) : other;
}

// Columns go by the table's alias, so that the aliases of the results cannot shadow them.
std::string own_column(std::string_view name) {
  return "_walferry_member." + identifier(name);
}

// The view has this for each column of each member, so it is kept short.
std::string named(const std::string& value, std::string_view name) {
  return value == own_column(name) ? identifier(name) : value + " AS " + identifier(name);
}

std::string value_of(const Member& member, const Claim& column) {
  const Claim* own = member.claim_on(column.name);
  std::string value = column.type.array ? "[]" : "NULL";
  if (column.type.map) value = "map()";
  if (own != nullptr) value = own_column(column.name);
  if (own != nullptr && own->stored) {
    const bool times =
        own->stored->family == Family::kTime64 || own->type.family == Family::kTime64;
    value = times ? convert_time(value, own->type) : converted(value, own->type);
  }
  // A reader's profile may forbid a cast to Time64. The UNION finds the type without one.
  if (column.type.family == Family::kTime64) return value;
  if (own != nullptr && own->type == column.type) return value;
  return converted(value, column.type);
}

// Before 25.8, a filter on a column fails if the member's view gives that column in another type
// than the union's query does (code 352). No filter gets past LIMIT BY, so such a member is read
// whole.
std::string member_rows(const Member& member, const std::vector<Claim>& shared,
                        const Reading& reading, const Features& features) {
  std::string view = identifier(reading.view_of(member.table)) +
                     (reading.takes_moment ? fmt::format("(at = {})", history::kAt) : "");
  const auto is_converted = [&](const Claim& column) {
    return member.claim_on(column.name) != nullptr &&
           value_of(member, column) != own_column(column.name);
  };
  if (features.filters_converted || std::ranges::none_of(shared, is_converted)) return view;
  return fmt::format("(SELECT *{} FROM {} LIMIT {} BY true)",
                     member.exact && !reading.takes_moment ? ", " + identifier(kExactColumn) : "",
                     view, std::numeric_limits<std::int64_t>::max());
}

std::string member_query(const Member& member, const std::vector<Claim>& shared,
                         const std::string& hash_key, bool exact, const Reading& reading,
                         const Features& features) {
  const std::string source = literal(member.record_source);
  std::vector<std::string> results = {
      fmt::format("toLowCardinality({}) AS {}", source, kRecordSource)};
  if (!hash_key.empty()) {
    std::vector<std::string> key = {source};
    for (const std::string& name : member.key) {
      Claim column = *std::ranges::find(shared, name, &Claim::name);
      column.type = roomy(column.type);
      key.push_back(hashed(value_of(member, column), column.type));
    }
    results.push_back(fmt::format("cityHash64({}) AS {}", join(key), identifier(hash_key)));
  }
  for (const Claim& column : shared) {
    results.push_back(named(value_of(member, column), column.name));
  }
  if (exact) {
    results.push_back(named(
        member.exact ? own_column(kExactColumn) : fmt::format("CAST(map() AS {})", kExactType),
        kExactColumn));
  }
  for (const StoredColumn& column : reading.columns) results.push_back(identifier(column.name));
  return fmt::format("SELECT {} FROM {} AS _walferry_member", join(results),
                     member_rows(member, shared, reading, features));
}

Member member_of(const TableTarget& target, const std::string& record_source,
                 const std::string& hash_key) {
  const TableSpec& spec = target.spec();
  Design stored;
  for (const Codec& codec : target.codecs()) stored.types.push_back(codec.type());
  Member member = make_member(spec, stored);
  member.record_source = record_source;
  member.hash_key = hash_key;
  member.table = spec.history != 0 ? table_of_history(spec.name) : spec.name;
  member.fresh = false;
  member.exact = target.keeps_exact();
  return member;
}

// Members' tables that were made under other abilities of the server can differ in the type of one
// source column. The view keeps the type that it has, and converts the member's values.
void keep_types(Member& member, const TableSpec& spec, const std::vector<Member>& members) {
  for (std::size_t at = 0; at < member.columns.size(); ++at) {
    Claim& claim = member.columns[at];
    const auto shown = std::ranges::find_if(members, [&](const Member& other) {
      const Claim* theirs = other.claim_on(claim.name);
      return theirs != nullptr && (other.record_source != member.record_source || theirs->stored);
    });
    if (shown == members.end() || !type_like(claim.type, spec, at)) continue;
    const auto kept = type_like(*shown->type_of(claim.name), spec, at);
    if (!kept || kept->family == claim.type.family) continue;
    claim.stored = std::exchange(claim.type, *kept);
    claim.type.nullable = claim.stored->nullable;
  }
}

// Members are retyped one after the other, and none may drop out meanwhile. So a column keeps its
// old type in the view for as long as some member has that.
std::vector<Member> in_one_typing(std::vector<Member> members) {
  std::map<std::string, StoredType> old_types;
  for (const Member& member : members) {
    if (member.native_types) continue;
    for (const Claim& claim : member.columns) old_types.emplace(claim.name, claim.type);
  }
  for (Member& member : members) {
    for (Claim& claim : member.columns) {
      const auto old = old_types.find(claim.name);
      if (!member.native_types || old == old_types.end() || widen(claim.type, old->second))
        continue;
      const Family family = old->second.family;
      if (old->second.array || (family != Family::kString && family != Family::kDate32)) continue;
      claim.stored = std::exchange(claim.type, old->second);
      claim.type.nullable = claim.type.nullable || claim.stored->nullable;
    }
  }
  return members;
}

// The columns and query of a view over one view of each member. A member that conflicts with
// an earlier one is left out.
std::string union_definition(const std::vector<Member>& members, const Reading& reading,
                             const Features& features) {
  std::vector<Claim> shared;
  std::vector<Member> joined;
  std::string hash_key;
  std::vector<std::string> key;
  for (const Member& member : members) {
    if (key.empty()) key = member.key;
    if (!member.key.empty() && member.key != key) continue;
    if (!fan_in::merge_columns(shared, member.columns)) continue;
    joined.push_back(member);
    if (hash_key.empty()) hash_key = member.hash_key;
  }
  std::vector<std::string> columns = {identifier(kRecordSource) + " LowCardinality(String)"};
  if (!hash_key.empty()) columns.push_back(identifier(hash_key) + " UInt64");
  for (Claim& column : shared) {
    const auto lacks = [&](const Member& member) { return member.type_of(column.name) == nullptr; };
    if (!column.type.array && std::ranges::any_of(joined, lacks)) column.type.nullable = true;
    // As in a unified table, so that the hash keys are the same too.
    const StoredType listed =
        std::ranges::count(key, column.name) != 0 ? roomy(column.type) : column.type;
    columns.push_back(identifier(column.name) + " " + listed.text());
    // Otherwise the list alone widens a key, so that no member is read whole for that.
    if (features.filters_converted) column.type = listed;
  }
  const bool exact = !reading.takes_moment && std::ranges::any_of(joined, &Member::exact);
  if (exact) columns.push_back(exact_column().view_definition());
  for (const StoredColumn& column : reading.columns) columns.push_back(column.view_definition());
  const auto queries = each_of(joined, [&](auto& one) {
    return member_query(one, shared, hash_key, exact, reading, features);
  });
  return fmt::format("{}AS ({})", reading.takes_moment ? "" : "(" + join(columns) + ")\n",
                     join(queries, "\nUNION ALL "));
}

void install_union(MemberRegistry& registry, const Union& whole, const std::string& record_source) {
  const auto derive = [&](const Node& node, const std::vector<Member>& members) {
    if (!members.empty()) {
      const Features& features = node.server->facts().features;
      return each_of(whole.readings, [&, typed = in_one_typing(members)](const Reading& one) {
        return DerivedObject{one.name, whole.role, "", union_definition(typed, one, features)};
      });
    }
    for (const Object& object :
         look_up(*node.server, each_of(whole.readings, &Reading::name)).all) {
      if (object.marker.role == whole.role) drop(node, object.name);
    }
    return std::vector<DerivedObject>();
  };
  registry.converge(whole.group, record_source, derive);
}

}  // namespace

void join_union(Cluster& cluster, MemberRegistry& registry, const TableName& view,
                const std::string& hash_key, const std::string& record_source,
                const TableTarget& target) {
  const bool of_histories = target.spec().history != 0;
  const Union whole(view, of_histories);
  Member member = member_of(target, record_source, hash_key);
  for (const std::string_view name : {kRecordSource, std::string_view(hash_key)}) {
    if (member.type_of(name) == nullptr) continue;
    fail(Fault::kConfig,
         "{}: the view adds the column \"{}\", which {} has too; give that one another name with "
         "column_names",
         view.text(), name, member.table.text());
  }
  for (const Node& node : cluster.nodes()) {
    for (const Object& object :
         look_up(*node.server, each_of(whole.readings, &Reading::name)).all) {
      if (object.marker.role != whole.role) refuse_taken(object);
    }
  }
  const Group& group = whole.group;
  const std::vector<Member> members = registry.read(group);
  fan_in::check_owner(view, member, fan_in::find_member(members, record_source));
  keep_types(member, target.spec(), members);
  const auto agree_with = [&](std::vector<Member> all) {
    std::erase_if(all, [&](const Member& other) { return other.record_source == record_source; });
    all.push_back(member);
    all = in_one_typing(std::move(all));
    try {
      fan_in::check_agreement(view, all.back(), all);
    } catch (const Error&) {
      // Its table no longer has the columns that the view reads, which would fail every query.
      leave_union(registry, view, record_source, of_histories);
      throw;
    }
  };
  agree_with(members);
  if (fan_in::find_member(members, record_source) == nullptr && passes_keeper(cluster, view)) {
    std::vector<Member> all = members;
    all.push_back(member);
    require_keeper_takes(
        view,
        union_definition(in_one_typing(all), whole.readings.front(), cluster.features()).size());
  }
  registry.put(group, member);
  // Another member may have joined at the same moment.
  agree_with(registry.read(group));
  install_union(registry, whole, record_source);
}

void leave_union(MemberRegistry& registry, const TableName& view, const std::string& record_source,
                 bool of_histories) {
  const Union whole(view, of_histories);
  registry.erase(whole.group, record_source);
  install_union(registry, whole, record_source);
}

}  // namespace walferry::clickhouse
