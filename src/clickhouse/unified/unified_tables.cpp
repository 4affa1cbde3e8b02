#include "clickhouse/unified/unified_tables.h"

#include <algorithm>
#include <limits>

#include "base/log.h"
#include "clickhouse/client/errors.h"
#include "clickhouse/client/sql.h"
#include "clickhouse/ddl/census.h"
#include "clickhouse/ddl/storage.h"
#include "clickhouse/ddl/swap.h"
#include "clickhouse/table_gc.h"
#include "clickhouse/unified/backfill.h"
#include "clickhouse/unified/shared_columns.h"
#include "model/column_diff.h"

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
std::vector<DerivedObject> derived_from(const Cluster& cluster, const TableName& name,
                                        const Marker& marker, const StoredColumns& columns,
                                        const std::vector<Member>& members) {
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
  exposure.layout = marker.layout;
  exposure.fresh = std::ranges::any_of(members, &Member::fresh);
  return make_derived(cluster, exposure);
}

std::vector<Member> all_but(std::vector<Member> members, const std::string& record_source) {
  std::erase_if(members, [&](const Member& other) { return other.record_source == record_source; });
  return members;
}

// Tells without the other members' entries. They matter only to a change, or to a refusal's words.
bool is_wide_enough(const TableSpec& spec, const Design& design, const StoredColumns& actual) {
  try {
    return plan_widening(spec, design, actual, {}).empty();
  } catch (const Error&) {
    return false;
  }
}

// Whether the member's stored rows can be kept. Other members share its columns, so it can only add
// one, or widen one in a way that leaves each value as a reload would store it.
bool keeps_rows(const TableSpec& from, const TableSpec& to, const Features& features) {
  const Design before = design_table(from, features);
  const Design after = design_table(to, features);
  if (from.name != to.name || from.record_source != to.record_source ||
      before.layout != after.layout) {
    return false;
  }
  return std::ranges::all_of(diff_columns(from, to), [&](const ColumnChange& change) {
    const auto& [old, column] = change;
    if (old == nullptr) return !column->locates;
    if (column == nullptr || column->name != old->name) return false;
    const StoredType& old_type = before.types[old - from.columns.data()];
    const StoredType& type = after.types[column - to.columns.data()];
    // Under an override, values may have been rounded. A float has other digits once it is wider.
    return type == old_type || ((!column->locates || type.family == Family::kEnum) &&
                                old->type_override.empty() && column->type_override.empty() &&
                                type.family != Family::kFloat && widen(type, old_type) == type);
  });
}

}  // namespace

struct UnifiedTables::Stored {
  Group group;
  Marker marker;
  Features features;
  std::vector<StoredColumns> nodes;  // Its columns on each node.

  [[nodiscard]] Design design(const TableSpec& spec) const {
    return design_table(spec, features, nodes.front());
  }

  // What tells the column from an earlier or later one of its name: its comments, as walferry gives
  // each column that it adds or retypes a new one. Empty unless every node has the column.
  [[nodiscard]] std::string mark_of(const std::string& name) const {
    std::string comments;
    for (const StoredColumns& columns : nodes) {
      const StoredColumn* column = find_column(columns, name);
      if (column == nullptr) return {};
      comments += column->comment;
    }
    return fingerprint(comments);
  }

  // The registry's entry for a member whose values are in the columns that are there now.
  [[nodiscard]] Member entry(const TableSpec& spec, Version floor) const {
    Member member = make_member(spec, design(spec));
    member.floor = floor;
    for (Member::Claim& claim : member.columns) claim.mark = mark_of(claim.name);
    return member;
  }

  [[nodiscard]] bool holds(const Member::Claim& claim) const {
    return std::ranges::all_of(nodes, [&](const StoredColumns& columns) {
      const StoredColumn* column = find_column(columns, claim.name);
      return column != nullptr && holds_all_of(column->type, claim.type.text());
    });
  }
  [[nodiscard]] bool holds(const Member& member) const {
    return std::ranges::all_of(member.columns, [&](const auto& claim) { return holds(claim); });
  }

  // Whether it has kExactColumn, or the member has no need of that.
  [[nodiscard]] bool holds_exact(const TableSpec& spec) const {
    const auto has_it = [](const StoredColumns& columns) {
      return std::ranges::any_of(columns, &StoredColumn::is_exact);
    };
    return std::ranges::all_of(nodes, has_it) || !design(spec).has_exact();
  }

  // Whether it has all that the member has written. An eviction takes its rows, and a column that
  // was dropped takes their values, even if another member has added it again.
  [[nodiscard]] bool is_whole(const Member* member, const TableSpec& spec) const {
    if (member == nullptr || member->owner != spec.owner || member->floor.commit == kEvicted) {
      return false;
    }
    return std::ranges::all_of(member->columns, [&](const Member::Claim& claim) {
      if (claim.mark.empty()) return true;
      if (!holds(claim)) return false;
      const std::string& comment = find_column(nodes.front(), claim.name)->comment;
      const bool users_comment = !comment.empty() && !comment.starts_with(kOurColumn);
      return users_comment || mark_of(claim.name) == claim.mark;
    });
  }

  [[nodiscard]] auto target(const Cluster& cluster, const TableSpec& spec) const {
    return make_target(cluster, spec, marker, cluster.storage(spec.name), nodes.back());
  }
};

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
  check_names_free(*cluster_, *node.server, spec, design, objects);
  TablePlan plan{.notices = describe_risks(spec, design)};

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
  const std::optional<Member> holder = registry_->find(group, member.record_source);
  fan_in::check_owner(spec.name, member, holder ? &*holder : nullptr);
  if (is_wide_enough(spec, design, actual)) return plan;
  std::vector<Member> members = registry_->read(group);
  for (const TableSpec& peer : peers) {
    const Member other = make_member(peer, design_table(peer, features, actual));
    members = all_but(std::move(members), other.record_source);
    members.push_back(other);
  }
  const auto commands = plan_widening(spec, design, actual, all_but(members, member.record_source));
  plan.statements.push_back(alter_statement(node, storage, commands));
  return plan;
}

TargetPtr UnifiedTables::create(const TableSpec& spec) {
  const Marker marker = make_table(spec);
  await_replicas(*cluster_, spec.name, marker.id);
  return enrol(spec, spec, read_table(spec.name, marker), std::nullopt, true);
}

TargetPtr UnifiedTables::alter(const TableSpec& from, const TableSpec& to, const std::string& id,
                               Version floor) {
  if (!keeps_rows(from, to, cluster_->features())) return nullptr;
  await_replicas(*cluster_, to.name, id);
  std::optional<Stored> table = find_table(to.name, id);
  // A member's entry may be too old to have marks, so the types are compared as well.
  if (!table || !table->holds(table->entry(from, floor)) || !table->holds_exact(from))
    return nullptr;
  return enrol(from, to, std::move(*table), floor, from != to);
}

TargetPtr UnifiedTables::expose(const TableTarget& target, Version floor) {
  const TableSpec& spec = target.spec();
  await_replicas(*cluster_, spec.name, target.id());
  std::optional<Stored> table = find_table(spec.name, target.id());
  // No replica may lose the member's old rows before it has the new.
  if (table) cluster_->catch_up(target.table());
  TargetPtr exposed = table ? enrol(spec, spec, std::move(*table), floor, true) : nullptr;
  if (!exposed) {
    fail(Fault::kRejected,
         "{}: the rows of \"{}\", or one of its columns, are gone from ClickHouse",
         spec.name.text(), spec.record_source.value_or(""));
  }
  return exposed;
}

std::vector<Opened> UnifiedTables::open(std::span<const TableRef> members) {
  std::vector<Opened> opened(members.size());
  const TableName& name = members.front().spec.name;
  const std::optional<Stored> table = find_table(name, members.front().id);
  if (!table) return opened;
  const std::vector<Member> entries = registry_->read(table->group);
  bool views_right = true;
  for (std::size_t at = 0; at < table->nodes.size(); ++at) {
    const Objects objects = survey(*cluster_, cluster_->nodes()[at], name);
    const Object* stored = objects.find(cluster_->storage(name));
    if (stored != nullptr && is_stranded(*cluster_, *stored)) throw stranded_error(*stored);
    const auto derived = derived_from(*cluster_, name, table->marker, table->nodes[at], entries);
    views_right = views_right && installed(derived, objects);
  }
  for (std::size_t at = 0; at < members.size(); ++at) {
    const TableSpec& spec = members[at].spec;
    const Member* known = fan_in::find_member(entries, spec.record_source.value_or(""));
    if (!table->is_whole(known, spec)) continue;
    try {
      const Member wanted = table->entry(spec, members[at].floor);
      opened[at] = {.target = table->target(*cluster_, spec),
                    .intact = views_right && *known == wanted && table->holds(wanted) &&
                              table->holds_exact(spec)};
    } catch (const Error& error) {
      opened[at].error = error;
    }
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
  if (const Member* found = fan_in::find_member(members, record_source)) {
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
    const std::optional<Member> member = registry_->find(group, record_source);
    if (member && member->floor.commit != kEvicted) return;
    if (!rows) {
      if (member) registry_->erase(group, record_source);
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

UnifiedTables::Stored UnifiedTables::read_table(const TableName& name, const Marker& marker) {
  Stored table{{name, marker.id}, marker, features_for(*cluster_, marker)};
  for (const Node& node : cluster_->nodes()) {
    table.nodes.push_back(read_columns(*node.server, cluster_->storage(name)));
  }
  return table;
}

std::optional<UnifiedTables::Stored> UnifiedTables::find_table(const TableName& name,
                                                               const std::string& id) {
  Marker marker;
  for (const Node& node : cluster_->nodes()) {
    const Objects objects = look_up(*node.server, {cluster_->storage(name)});
    marker = objects.all.empty() ? Marker{} : objects.all.front().marker;
    if (marker.id != id || marker.shards != cluster_->shards()) return std::nullopt;
  }
  return read_table(name, marker);
}

// Unless the table or its view has to change, this reads no other member's entry. So the work of a
// migration that each member makes grows only as their number does.
TargetPtr UnifiedTables::enrol(const TableSpec& from, const TableSpec& to, Stored table,
                               std::optional<Version> floor, bool may_widen) {
  const Design design = table.design(to);
  Member member = table.entry(to, floor.value_or(Version{}));
  const std::optional<Member> entry = registry_->find(table.group, member.record_source);
  const Member* known = entry ? &*entry : nullptr;
  fan_in::check_owner(to.name, member, known);
  if (floor && (known == nullptr || !table.is_whole(known, to))) return nullptr;
  if (!floor && known != nullptr && known->floor.commit != kEvicted) member.floor = known->floor;

  // The entry comes before the columns: that is how the others learn what the member is waiting
  // for. But it must stay true if this is cut short. So a column gets its mark once it is filled,
  // which also tells a repeat not to fill it again, and its wider type once the table has that.
  std::vector<std::size_t> unfilled;
  for (std::size_t at = 0; floor && at < to.columns.size(); ++at) {
    Member::Claim& claim = member.columns[at];
    const Member::Claim* before = entry->claim_on(claim.name);
    if (before != nullptr && !before->mark.empty()) {
      if (!table.holds(claim)) claim = *before;
    } else if (with_id(from.columns, to.columns[at].id) == nullptr) {
      unfilled.push_back(at);
      claim.mark.clear();
    }
  }
  if (entry != member) registry_->put(table.group, member);
  if (may_widen && widen_table(to, design, table)) {
    table = read_table(to.name, table.marker);
    if (floor && !table.is_whole(&member, to)) return nullptr;
  }
  // With equal specs the view is to be mended, and only all the entries can tell if it is right.
  const bool only_columns_change =
      from != to && from.fresh == to.fresh && entry && entry->floor == floor;
  if (!only_columns_change || !view_shows(table, member)) {
    install_view(to.name, table.marker, member.record_source);
  }
  auto target = table.target(*cluster_, to);
  if (!backfill(*cluster_, *target, member.floor, unfilled, table.nodes.front())) {
    return nullptr;
  }
  if (const Member done = table.entry(to, member.floor); done != member) {
    registry_->put(table.group, done);
  }
  return target;
}

bool UnifiedTables::widen_table(const TableSpec& spec, const Design& design, const Stored& table) {
  constexpr int kRounds = 20;
  const auto fits = [&](const StoredColumns& actual) {
    return describe_misfit(actual, design).empty() || is_wide_enough(spec, design, actual);
  };
  if (std::ranges::all_of(table.nodes, fits)) return false;
  const TableName storage = cluster_->storage(spec.name);
  const auto turn = registry_->take_turn(storage);
  for (const Node& node : cluster_->nodes()) {
    for (int round = 1;; ++round) {
      await_replicas(*cluster_, spec.name, table.marker.id);
      const StoredColumns actual = read_columns(*node.server, storage);
      if (fits(actual)) break;
      if (round > kRounds) {
        fail(Fault::kTransient, "{}: other processes keep changing its columns", storage.text());
      }
      const auto others = all_but(registry_->read(table.group), spec.record_source.value_or(""));
      try {
        run(node, {alter_statement(node, storage, plan_widening(spec, design, actual, others))});
      } catch (const ServerError& error) {
        if (error.code() != kIllegalColumn || round == kRounds) throw;
      }
    }
  }
  return true;
}

// The view is replaced after the Distributed table and the overlay, so it speaks for them too. The
// member's entry is stored by now, and so no other process will take these columns out for good.
bool UnifiedTables::view_shows(const Stored& table, const Member& member) {
  const TableName view = current_view(table.group.name);
  const Spares spares(table.group.name, member.record_source);
  for (std::size_t at = 0; at < table.nodes.size(); ++at) {
    const Node& node = cluster_->nodes()[at];
    // A spare means that an earlier try was cut short.
    const Objects objects = look_up(*node.server, {view}, spares.prefix.table);
    if (objects.all.size() != 1 || !objects.find(view)) return false;
    if (objects.all.front().marker.id != table.marker.id) return false;
    const StoredColumns shown = read_columns(*node.server, view);
    const auto has_exact = [](const StoredColumns& columns) {
      return std::ranges::any_of(columns, &StoredColumn::is_exact);
    };
    if (has_exact(shown) != has_exact(table.nodes[at])) return false;
    for (const Member::Claim& claim : member.columns) {
      if (is_hidden(claim.name)) continue;
      const StoredColumn* column = find_column(shown, claim.name);
      const StoredColumn* stored = find_column(table.nodes[at], claim.name);
      if (column == nullptr || stored == nullptr || column->type != stored->type) return false;
    }
  }
  return true;
}

void UnifiedTables::install_view(const TableName& name, const Marker& marker,
                                 const std::string& record_source) {
  const auto derive = [&](const Node& node, const std::vector<Member>& members) {
    await_replicas(*cluster_, name, marker.id);
    return derived_from(*cluster_, name, marker,
                        read_columns(*node.server, cluster_->storage(name)), members);
  };
  registry_->converge({name, marker.id}, record_source, derive);
}

}  // namespace walferry::clickhouse
