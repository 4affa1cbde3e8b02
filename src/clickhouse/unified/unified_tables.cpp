#include "clickhouse/unified/unified_tables.h"

#include <algorithm>
#include <limits>

#include "base/log.h"
#include "clickhouse/client/errors.h"
#include "clickhouse/names.h"
#include "clickhouse/ddl/overlay.h"
#include "clickhouse/unified/shared_columns.h"
#include "clickhouse/client/sql.h"
#include "clickhouse/ddl/storage.h"
#include "clickhouse/table_gc.h"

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
std::vector<DerivedObject> derived_from(const Cluster& cluster, const TableName& name, const Marker& marker,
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
  return make_derived(cluster, exposure);
}

std::vector<Member> all_but(std::vector<Member> members, const std::string& record_source) {
  std::erase_if(members, [&](const Member& other) { return other.record_source == record_source; });
  return members;
}

// What tells the column from an earlier or later one of its name: its comments, as walferry gives
// each column that it adds or retypes a new one. Empty unless every node has the column.
std::string mark_of(const std::vector<StoredColumns>& nodes, const std::string& name) {
  std::string comments;
  for (const StoredColumns& columns : nodes) {
    const StoredColumn* column = find_column(columns, name);
    if (column == nullptr) return {};
    comments += column->comment;
  }
  return fingerprint(comments);
}

// Whether the table has all that the member has written. An eviction takes its rows, and a column
// that was dropped takes their values, even if another member has added it again.
bool is_whole(const Member* member, const TableSpec& spec,
              const std::vector<StoredColumns>& nodes) {
  if (member == nullptr || member->owner != spec.owner || member->floor.commit == kEvicted) {
    return false;
  }
  return std::ranges::all_of(member->columns, [&](const Member::Claim& claim) {
    if (claim.mark.empty()) return true;
    const StoredColumn* column = find_column(nodes.front(), claim.name);
    if (column == nullptr || !holds_all_of(column->type, claim.type.text())) return false;
    const bool users_comment = !column->comment.empty() && !column->comment.starts_with(kOurColumn);
    return users_comment || mark_of(nodes, claim.name) == claim.mark;
  });
}

// Whether the member's stored rows already read as `to` says: old rows are NULL in a new column,
// and nothing else can be changed for one member alone.
bool needs_no_reload(const TableSpec& from, const TableSpec& to, const Features& features) {
  const Design design = design_table(to, features);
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
  const Node& node = cluster_->nodes().front();
  const TableName storage = cluster_->storage(spec.name);
  const Objects objects = look_up(*node.server, names_taken(*cluster_, spec.name));
  const Object* table = objects.find(storage);
  const bool made = table != nullptr && table->marker.role == Role::kUnified;
  const Features features = features_for(*cluster_, made ? table->marker : Marker{});
  const StoredColumns actual = made ? read_columns(*node.server, storage) : StoredColumns{};
  const Design design = design_table(spec, features, actual);
  Member member = make_member(spec, design);
  member.fresh = spec.fresh;
  check_names_free(*cluster_, *node.server, spec, design, objects);
  TablePlan plan{.notices = describe_risks(spec, design, features)};

  if (!made) {
    for (const TableSpec& peer : peers) check_compatible(spec, peer, features);
    const Marker marker = make_marker(*cluster_, spec, design, random_id());
    plan.statements = claim_statements(*cluster_, node, storage, table, design, marker);
    const Spares spares(spec.name, member.record_source);
    for (const DerivedObject& derived :
         derived_from(*cluster_, spec.name, marker, design.columns, {member})) {
      std::ranges::move(derived.statements(node, objects.find(derived.name), spares),
                        std::back_inserter(plan.statements));
    }
    return plan;
  }

  check_marker(spec, design, table->marker);
  const Group group{spec.name, table->marker.id};
  std::vector<Member> members = registry_->read(group);
  check_record_source(group, members, member);
  for (const TableSpec& peer : peers) {
    const Member other = make_member(peer, design_table(peer, features, actual));
    members = all_but(std::move(members), other.record_source);
    members.push_back(other);
  }
  const auto commands = plan_widening(spec, design, actual, all_but(members, member.record_source));
  if (!commands.empty()) plan.statements.push_back(alter_statement(node, storage, commands));
  return plan;
}

TargetPtr UnifiedTables::create(const TableSpec& spec) {
  return enrol(spec, make_table(spec), std::nullopt, true);
}

TargetPtr UnifiedTables::alter(const TableSpec& from, const TableSpec& to, const std::string& id,
                               Version floor) {
  if (!needs_no_reload(from, to, cluster_->features())) return nullptr;
  const auto marker = find_marker(to.name, id);
  if (!marker) return nullptr;
  // A member's entry may be too old to have marks, so the types are compared as well.
  for (const StoredColumns& actual : read_all_columns(to.name)) {
    const Design before = design_table(from, features_for(*cluster_, *marker), actual);
    for (std::size_t at = 0; at < from.columns.size(); ++at) {
      const StoredColumn* column = find_column(actual, from.columns[at].name);
      if (column == nullptr || !holds_all_of(column->type, before.types[at].text())) return nullptr;
    }
  }
  return enrol(to, *marker, floor, from != to);
}

TargetPtr UnifiedTables::expose(const TableTarget& target, Version floor) {
  const TableSpec& spec = target.spec();
  const auto marker = find_marker(spec.name, target.id());
  TargetPtr exposed = marker ? enrol(spec, *marker, floor, true) : nullptr;
  if (!exposed) {
    fail(Fault::kRejected,
         "{}: the rows of \"{}\", or one of its columns, are gone from ClickHouse",
         spec.name.text(), spec.record_source.value_or(""));
  }
  return exposed;
}

std::vector<Opened> UnifiedTables::open(std::span<const TableRef> members) {
  std::vector<Opened> opened;
  for (const auto& [spec, id, floor] : members) {
    opened.push_back(open_table(*cluster_, spec, id));
    if (!opened.back().target) continue;
    const std::vector<Member> entries = registry_->read({spec.name, id});
    const Member* member = find_member(entries, spec.record_source.value_or(""));
    if (!is_whole(member, spec, read_all_columns(spec.name))) opened.back() = {};
  }
  return opened;
}

// No lock covers this, so the member may have joined again by the time that any step arrives. It
// notices a change to its entry, and reloads. It could not notice a deletion, so that takes only
// rows which were there while the member was still out.
void UnifiedTables::evict(const TableName& name, const Object& table,
                          const std::string& record_source) {
  const Group group{name, table.marker.id};
  const std::vector<Member> members = registry_->read(group);
  if (const Member* found = find_member(members, record_source)) {
    // The rows leave the view at once; as they leave the table part by part, old ones could show.
    Member hidden = *found;
    hidden.floor.commit = kEvicted;
    registry_->put(group, hidden);
    install_view(name, table.marker, record_source);
  }
  const std::string its_rows = fmt::format("{} = {}", kRecordSource, literal(record_source));
  if (std::ranges::any_of(members, &Member::fresh))
    delete_from_overlay(cluster_->entry(), name, its_rows);
  // An insert that was under way may land after the first deletion.
  constexpr int kRounds = 4;
  for (int round = 0; round < kRounds; ++round) {
    const std::optional<std::string> rows = rows_so_far(*cluster_, table.name, its_rows);
    const std::vector<Member> now = registry_->read(group);
    const Member* member = find_member(now, record_source);
    if (member != nullptr && member->floor.commit != kEvicted) return;
    if (!rows) {
      if (member != nullptr) registry_->erase(group, record_source);
      install_view(name, table.marker, record_source);
      return;
    }
    if (!delete_rows(*cluster_, table.name, *rows)) break;
  }
  log::info("{}: the rows of \"{}\" are hidden, and ClickHouse goes on deleting them", name.text(),
            record_source);
}

// Of processes that race, one makes the table on the first node, and all go on with its id.
Marker UnifiedTables::make_table(const TableSpec& spec) {
  const Design design = design_table(spec, cluster_->features());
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
      return !first && !registry_->read({spec.name, marker.id}).empty() &&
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
  const std::vector<Member> others = all_but(registry_->read({spec.name, marker.id}), source);
  fail(Fault::kConfig,
       "{}: \"{}\" has {}, and the table{} has {}; set `key` or column_names so that they agree, "
       "or drop the table and every source loads it again",
       spec.name.text(), source, design.layout,
       others.empty() ? "" : " that \"" + others.front().record_source + "\" writes to",
       marker.layout);
}

std::vector<StoredColumns> UnifiedTables::read_all_columns(const TableName& name) {
  std::vector<StoredColumns> nodes;
  for (const Node& node : cluster_->nodes()) {
    nodes.push_back(read_columns(*node.server, cluster_->storage(name)));
  }
  return nodes;
}

// The member's entry comes before the columns: that is how the others learn what it is waiting for.
TargetPtr UnifiedTables::enrol(const TableSpec& spec, const Marker& marker,
                               std::optional<Version> floor, bool may_widen) {
  const Group group{spec.name, marker.id};
  const std::vector<Member> members = registry_->read(group);
  std::vector<StoredColumns> actual = read_all_columns(spec.name);
  const Design design = design_table(spec, features_for(*cluster_, marker), actual.front());
  Member member = make_member(spec, design);
  check_record_source(group, members, member);
  const Member* known = find_member(members, member.record_source);
  if (floor && !is_whole(known, spec, actual)) return nullptr;
  const bool has_floor = known != nullptr && known->floor.commit != kEvicted;
  member.fresh = spec.fresh;
  member.floor = floor.value_or(has_floor ? known->floor : Version{});
  for (Member::Claim& claim : member.columns) claim.mark = mark_of(actual, claim.name);
  if (known == nullptr || *known != member) registry_->put(group, member);

  const auto fits = [&](const StoredColumns& columns) {
    return describe_misfit(columns, design).empty();
  };
  if (may_widen && !std::ranges::all_of(actual, fits)) {
    widen_table(spec, design, group);
    actual = read_all_columns(spec.name);
    const Member before = member;
    for (Member::Claim& claim : member.columns) {
      if (!floor || claim.mark.empty()) claim.mark = mark_of(actual, claim.name);
    }
    if (member != before) registry_->put(group, member);
  }
  install_view(spec.name, marker, member.record_source);
  return make_target(*cluster_, spec, marker, cluster_->storage(spec.name), actual.back());
}

void UnifiedTables::widen_table(const TableSpec& spec, const Design& design, const Group& group) {
  constexpr int kRounds = 20;
  const TableName storage = cluster_->storage(spec.name);
  for (const Node& node : cluster_->nodes()) {
    for (int round = 1;; ++round) {
      const StoredColumns actual = read_columns(*node.server, storage);
      if (describe_misfit(actual, design).empty()) break;
      const auto commands = plan_widening(
          spec, design, actual, all_but(registry_->read(group), spec.record_source.value_or("")));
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

void UnifiedTables::install_view(const TableName& name, const Marker& marker,
                                 const std::string& record_source) {
  const auto derive = [&](const Node& node, const std::vector<Member>& members) {
    return derived_from(*cluster_, name, marker, read_columns(*node.server, cluster_->storage(name)),
                      members);
  };
  registry_->converge({name, marker.id}, record_source, derive);
}

}  // namespace walferry::clickhouse
