#include "clickhouse/unified_tables.h"

#include <algorithm>
#include <limits>

#include "base/log.h"
#include "clickhouse/errors.h"
#include "clickhouse/names.h"
#include "clickhouse/overlay.h"
#include "clickhouse/shared_columns.h"
#include "clickhouse/sql.h"
#include "clickhouse/storage.h"
#include "clickhouse/upkeep.h"

namespace walferry::clickhouse {
namespace {

// A floor above every row.
constexpr std::uint64_t kEvicted = std::numeric_limits<std::uint64_t>::max();

// Empty if no member hides anything. `transform` looks each distinct record_source up once, but
// has no 128-bit results.
std::string floor_expression(const std::vector<Member>& members) {
  std::vector<std::string> sources;
  std::vector<std::string> places;
  std::vector<std::string> floors = {"'0'"};
  for (const Member& member : members) {
    if (member.floor == Version{}) continue;
    sources.push_back(literal(member.record_source));
    floors.push_back(literal(version_number(member.floor)));
    places.push_back(std::to_string(floors.size()));
  }
  if (sources.empty()) return {};
  return fmt::format("CAST([{}] AS Array(UInt128))[transform({}, [{}], [{}], 1)]", join(floors),
                     kRecordSource, join(sources), join(places));
}

// The view has the columns that some member has now.
std::vector<Facade> facades_of(const Cluster& cluster, const TableName& name, const Marker& marker,
                               const StoredColumns& columns, const std::vector<Member>& members) {
  Exposure exposure{
      .name = name, .id = marker.id, .columns = columns, .floor = floor_expression(members)};
  for (const StoredColumn& column : columns) {
    const auto claims = [&](const Member& member) {
      return member.type_of(column.name) != nullptr;
    };
    if (column.name == kRecordSource || column.name == marker.hash_key ||
        std::ranges::any_of(members, claims)) {
      exposure.shown.push_back(column.name);
    }
  }
  if (!members.empty()) exposure.key = members.front().key;
  exposure.key.emplace(exposure.key.begin(), kRecordSource);
  exposure.fresh = std::ranges::any_of(members, &Member::fresh);
  return make_facades(cluster, exposure);
}

std::vector<Member> all_but(std::vector<Member> members, const std::string& record_source) {
  std::erase_if(members, [&](const Member& other) { return other.record_source == record_source; });
  return members;
}

// Whether the member's stored rows already read as `to` says: old rows are NULL in a new column,
// and nothing else can be changed for one member alone.
bool needs_no_reload(const TableSpec& from, const TableSpec& to, const Design& design,
                     const Features& features) {
  const Design before = design_table(from, features);
  if (from.name != to.name || from.record_source != to.record_source ||
      before.layout != design.layout || to.columns.size() < from.columns.size()) {
    return false;
  }
  for (std::size_t at = 0; at < to.columns.size(); ++at) {
    const Column& column = to.columns[at];
    const bool certain =
        at < from.columns.size()
            ? column.id == from.columns[at].id && column.name == from.columns[at].name &&
                  design.types[at] == before.types[at]
            : !column.locates && backfill_clause(column, design.types[at], features) == "";
    if (!certain) return false;
  }
  return true;
}

}  // namespace

TablePlan UnifiedTables::plan(const TableSpec& spec, std::span<const TableSpec> peers) {
  const Features& features = cluster_->features();
  const Design design = design_table(spec, features);
  Member member = make_member(spec, design);
  member.fresh = spec.fresh;
  const Node& node = cluster_->nodes().front();
  const TableName storage = cluster_->storage(spec.name);
  const Objects objects = look_up(*node.server, names_taken(*cluster_, spec.name));
  check_names_free(*cluster_, *node.server, spec, design, objects);
  TablePlan plan{.notices = describe_risks(spec, design, features)};

  const Object* table = objects.find(storage);
  if (table == nullptr || table->marker.role == Role::kForeign) {
    for (const TableSpec& peer : peers) check_compatible(spec, peer, features);
    const Marker marker = make_marker(*cluster_, spec, design, random_id());
    plan.statements = claim_statements(*cluster_, node, storage, table, design, marker);
    const Spares spares(spec.name, member.record_source);
    for (const Facade& facade :
         facades_of(*cluster_, spec.name, marker, design.columns, {member})) {
      std::ranges::move(facade.statements(node, objects.find(facade.name), spares),
                        std::back_inserter(plan.statements));
    }
    return plan;
  }

  check_marker(spec, design, table->marker);
  const Group group{spec.name, table->marker.id};
  std::vector<Member> members = roster_->read(group);
  check_record_source(group, members, member);
  for (const TableSpec& peer : peers) {
    const Member other = make_member(peer, design_table(peer, features));
    members = all_but(std::move(members), other.record_source);
    members.push_back(other);
  }
  const auto commands = plan_widening(spec, design, read_columns(*node.server, storage),
                                      all_but(members, member.record_source));
  if (!commands.empty()) plan.statements.push_back(alter_statement(node, storage, commands));
  return plan;
}

TargetPtr UnifiedTables::create(const TableSpec& spec) {
  return enrol(spec, make_table(spec, design_table(spec, cluster_->features())), std::nullopt);
}

TargetPtr UnifiedTables::alter(const TableSpec& from, const TableSpec& to, const std::string& id,
                               Version floor) {
  const Features& features = cluster_->features();
  if (!needs_no_reload(from, to, design_table(to, features), features)) return nullptr;
  const auto marker = find_marker(to.name, id);
  return marker ? enrol(to, *marker, floor) : nullptr;
}

TargetPtr UnifiedTables::expose(const TableTarget& target, Version floor) {
  const TableSpec& spec = target.spec();
  const auto marker = find_marker(spec.name, target.id());
  if (!marker) {
    fail(Fault::kRejected, "{}: the table is gone from ClickHouse; resync it", spec.name.text());
  }
  return enrol(spec, *marker, floor);
}

bool UnifiedTables::has_member(const TableSpec& spec, const std::string& id) {
  const std::vector<Member> members = roster_->read({spec.name, id});
  const Member* member = find_member(members, spec.record_source.value_or(""));
  return member != nullptr && member->owner == spec.owner && member->floor.commit != kEvicted;
}

void UnifiedTables::evict(const TableName& name, const Object& table,
                          const std::string& record_source) {
  const Group group{name, table.marker.id};
  const std::vector<Member> members = roster_->read(group);
  if (const Member* found = find_member(members, record_source)) {
    // The rows leave the view at once; as they leave the table part by part, old ones could show.
    Member hidden = *found;
    hidden.floor.commit = kEvicted;
    roster_->put(group, hidden);
    publish_view(name, table.marker, record_source);
  }
  const std::string its_rows = fmt::format("{} = {}", kRecordSource, literal(record_source));
  if (std::ranges::any_of(members, &Member::fresh))
    delete_from_overlay(cluster_->entry(), name, its_rows);
  if (!delete_rows(*cluster_, table.name, its_rows)) {
    log::info("{}: the rows of \"{}\" are hidden, and ClickHouse goes on deleting them",
              name.text(), record_source);
    return;
  }
  if (find_member(members, record_source) != nullptr) roster_->erase(group, record_source);
  publish_view(name, table.marker, record_source);
}

// Of processes that race, one makes the table on the first node, and all go on with its id.
Marker UnifiedTables::make_table(const TableSpec& spec, const Design& design) {
  const TableName storage = cluster_->storage(spec.name);
  const std::vector<TableName> names = names_taken(*cluster_, spec.name);
  Marker marker = make_marker(*cluster_, spec, design, random_id());
  for (const Node& node : cluster_->nodes()) {
    const bool first = &node == &cluster_->nodes().front();
    Objects objects = look_up(*node.server, names);
    check_names_free(*cluster_, *node.server, spec, design, objects);
    const Object* table = objects.find(storage);
    // Members join once every node has the table. If there are any, this node has lost their rows.
    const auto lost = [&] {
      return !first && !roster_->read({spec.name, marker.id}).empty() &&
             look_up(*node.server, {storage}).all.empty();
    };
    if (table == nullptr ? !lost() : table->marker.role == Role::kForeign) {
      run(node, claim_statements(*cluster_, node, storage, table, design, marker));
    }
    if (table == nullptr || table->marker.role == Role::kForeign) {
      objects = look_up(*node.server, names);
      table = objects.find(storage);
    }
    if (table == nullptr || (!first && table->marker.id != marker.id)) {
      fail(Fault::kConfig,
           "{}: the servers of the cluster do not have the same table; drop it on all of them, and "
           "every source loads it again",
           storage.text());
    }
    marker = table->marker;
    check_marker(spec, design, marker);
  }
  return marker;
}

void UnifiedTables::check_marker(const TableSpec& spec, const Design& design,
                                 const Marker& marker) {
  if (marker.shards != cluster_->shards()) {
    fail(Fault::kConfig,
         "{}: the cluster's shards have changed since the table was made; drop it on every server, "
         "and every source loads it again",
         cluster_->storage(spec.name).text());
  }
  if (marker.layout == design.layout) return;
  const std::string source = spec.record_source.value_or("");
  const std::vector<Member> others = all_but(roster_->read({spec.name, marker.id}), source);
  fail(Fault::kConfig,
       "{}: \"{}\" has {}, and the table{} has {}; set `key` or column_names so that they agree, "
       "or drop the table and every source loads it again",
       spec.name.text(), source, design.layout,
       others.empty() ? "" : " that \"" + others.front().record_source + "\" writes to",
       marker.layout);
}

// The member's entry comes before the columns: that is how the others learn what it is waiting for.
TargetPtr UnifiedTables::enrol(const TableSpec& spec, const Marker& marker,
                               std::optional<Version> floor) {
  const Design design = design_table(spec, cluster_->features());
  const Group group{spec.name, marker.id};
  const std::vector<Member> members = roster_->read(group);
  Member member = make_member(spec, design);
  check_record_source(group, members, member);
  const Member* known = find_member(members, member.record_source);
  const bool has_floor = known != nullptr && known->floor.commit != kEvicted;
  member.fresh = spec.fresh;
  member.floor = floor.value_or(has_floor ? known->floor : Version{});
  if (known == nullptr || *known != member) roster_->put(group, member);

  widen_table(spec, design, group);
  publish_view(spec.name, marker, member.record_source);
  const TableName storage = cluster_->storage(spec.name);
  return make_target(*cluster_, spec, marker.id, storage,
                     read_columns(*cluster_->nodes().back().server, storage));
}

void UnifiedTables::widen_table(const TableSpec& spec, const Design& design, const Group& group) {
  constexpr int kRounds = 20;
  const TableName storage = cluster_->storage(spec.name);
  for (const Node& node : cluster_->nodes()) {
    for (int round = 1;; ++round) {
      const StoredColumns actual = read_columns(*node.server, storage);
      if (describe_misfit(actual, design).empty()) break;
      const auto commands = plan_widening(
          spec, design, actual, all_but(roster_->read(group), spec.record_source.value_or("")));
      if (commands.empty()) break;
      if (round > kRounds) {
        fail(Fault::kTransient, "{}: other processes keep changing its columns", storage.text());
      }
      try {
        run(node, {alter_statement(node, storage, commands)});
      } catch (const ServerError& error) {
        if (error.code() != kIllegalColumn || round == kRounds) throw;
      }
    }
  }
}

std::optional<Marker> UnifiedTables::find_marker(const TableName& name, const std::string& id) {
  const Objects objects = look_up(*cluster_->nodes().front().server, {cluster_->storage(name)});
  if (objects.all.empty() || objects.all.front().marker.id != id) return std::nullopt;
  return objects.all.front().marker;
}

void UnifiedTables::publish_view(const TableName& name, const Marker& marker,
                                 const std::string& record_source) {
  const auto derive = [&](const Node& node, const std::vector<Member>& members) {
    return facades_of(*cluster_, name, marker, read_columns(*node.server, cluster_->storage(name)),
                      members);
  };
  roster_->converge({name, marker.id}, record_source, derive);
}

}  // namespace walferry::clickhouse
