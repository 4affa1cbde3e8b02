#include "clickhouse/ddl/own_tables.h"

#include <algorithm>
#include <set>

#include "base/each_of.h"
#include "base/log.h"
#include "clickhouse/client/sql.h"
#include "clickhouse/ddl/additions.h"
#include "clickhouse/ddl/census.h"
#include "clickhouse/ddl/column_changes.h"
#include "clickhouse/ddl/exact_column.h"
#include "clickhouse/ddl/storage.h"

namespace walferry::clickhouse::own_tables {
namespace {

// The comparison converts it. A call to do that would be evaluated for every query.
std::string floor_expression(Version floor) {
  return floor == Version{} ? "" : literal(version_number(floor));
}

std::vector<DerivedObject> derived_from(const Cluster& cluster, const TableSpec& spec,
                                        const Marker& marker, const StoredColumns& columns,
                                        const std::string& floor) {
  return make_derived(cluster, {spec.name, marker.id, columns, column_names(spec), floor,
                                key_names(spec), spec.fresh, marker.layout});
}

// `objects` is a survey that shows `table`. Returns the one that showed nothing left to do.
Objects install_derived(const Cluster& cluster, const Node& node, const TableSpec& spec,
                        const Object& table, const std::string& floor, Objects objects) {
  constexpr int kRounds = 5;
  const auto derived_objects = derived_from(cluster, spec, table.marker, table.columns, floor);
  for (int round = 1; install(node, derived_objects, objects, Spares(spec.name)); ++round) {
    if (round == kRounds) fail(Fault::kTransient, "{}: its view keeps changing", spec.name.text());
    objects = survey(cluster, node, spec.name);
  }
  return objects;
}

// The table that readers see, if it is one of walferry's.
const Object* visible_table(const Cluster& cluster, const TableSpec& spec, const Objects& objects) {
  const Object* table = objects.find(cluster.storage(spec.name));
  return table != nullptr && table->marker.role == Role::kTable ? table : nullptr;
}

// Under any other name a table is in the middle of a swap, and may not be given rows.
bool is_settled(const Cluster& cluster, const TableSpec& spec, const Object& table) {
  return table.name == cluster.storage(spec.name) ||
         table.name == staging_name(spec.name, table.marker.id);
}

std::optional<ColumnChanges> changes_to(const Cluster& cluster, const Object& table,
                                        const TableSpec& from, const TableSpec& to) {
  // Before markers had `years`, a reload in place left the columns' comments as they were.
  return plan_column_changes(from, to, table.columns, features_for(cluster, table.marker),
                             !table.marker.years.empty());
}

// The target is null unless every node has the table, laid out for the cluster's present shards.
// `surveys` has one for each node.
Opened open_table(Cluster& cluster, const TableRef& ref, const std::vector<Objects>& surveys,
                  const Objects& behind) {
  const Object* table = nullptr;
  std::set<TableName> names;
  bool intact = true;
  for (const Objects& objects : surveys) {
    // Under a name that no survey takes in, it is the user's now, as a backup may be.
    table = find_table(objects, ref.id);
    if (table == nullptr || table->marker.shards != cluster.shards()) return {};
    names.insert(table->name);
    const auto changes = changes_to(cluster, *table, ref.spec, ref.spec);
    intact = intact && changes && changes->empty() && !is_stranded(cluster, *table);
    if (!intact || table->name != cluster.storage(ref.spec.name)) continue;
    const std::string floor = floor_expression(ref.floor);
    intact =
        installed(derived_from(cluster, ref.spec, table->marker, table->columns, floor), objects);
  }
  for (const Object& other : behind.all) {
    if (holds(&other, ref.id)) names.insert(other.name);
  }
  // No server has it under another name, and yet one has another table under this name.
  if (table == nullptr || (names.size() == 1 && !agree(behind, *table))) return {};
  // An insert has one name for all shards, and must not use one that may pass to the old table.
  const bool steady = names.size() == 1 && is_settled(cluster, ref.spec, *table);
  return {.target = make_target(cluster, ref.spec, table->marker, table->name, table->columns),
          .half_exposed = !steady,
          .intact = intact && steady};
}

// For each table, its survey on each node.
auto survey_nodes(const Cluster& cluster, std::span<const TableName> names) {
  std::vector<std::vector<Objects>> surveys(names.size());
  for (const Node& node : cluster.nodes()) {
    std::vector<Objects> found = survey_each(cluster, node, names);
    for (std::size_t at = 0; at < names.size(); ++at) surveys[at].push_back(std::move(found[at]));
  }
  return surveys;
}

// What `create` has to do.
class Creation {
 public:
  Creation(Cluster& cluster, Surveys& shared, const TableSpec& spec, bool may_widen)
      : cluster_(&cluster),
        shared_(&shared),
        spec_(&spec),
        features_(cluster.features()),
        design_(design_table(spec, features_)),
        storage_(cluster.storage(spec.name)),
        may_widen_(may_widen) {
    for (std::size_t at = 0; at < surveys_.size(); ++at) {
      check_names_free(cluster, *cluster.nodes()[at].server, spec, design_, surveys_[at]);
    }
    std::size_t node = 0;
    while (node < surveys_.size() && table_on(node) == nullptr) ++node;
    staged_ = node < surveys_.size();
    if (staged_) keep_types(*table_on(node));
    marker_ = make_marker(cluster, *spec_, design_, random_id());
    if (staged_ && adopted_spec_) marker_.pipe = table_on(node)->marker.pipe;
    if (staged_ && spec_->native_types && !table_on(node)->marker.date_type.empty()) {
      marker_.date_type = table_on(node)->marker.date_type;
    }
    if (staged_ && reusable()) {
      staged_ = false;
      marker_ = table_on(0)->marker;
    }
    if (staged_ && adopted_spec_) design_ = in_order_of(design_, table_on(node)->columns);
    if (staged_) design_.settings = read_settings(*cluster.nodes()[node].server, storage_);
    features_.wide_timestamps = features_for(cluster, marker_).wide_timestamps;
  }

  [[nodiscard]] TablePlan plan() const {
    return {statements(0, {}), describe_risks(*spec_, design_)};
  }

  [[nodiscard]] Created carry_out(Version floor) const {
    const std::vector<Node>& nodes = cluster_->nodes();
    for (std::size_t at = 0; at < nodes.size(); ++at) {
      drop_staged(nodes[at], surveys_[at], spec_->name);
      run(nodes[at], statements(at, floor));
    }
    await_replicas(*cluster_, spec_->name, marker_.id);
    const std::vector<Objects> after = look();
    for (std::size_t at = 0; at < nodes.size(); ++at) finish(nodes[at], after[at]);
    // IF NOT EXISTS also passes when another got there first.
    const Objects behind = look_behind_each(*cluster_, {&spec_->name, 1}, true).front();
    const TargetPtr target = open_table(*cluster_, {*spec_, marker_.id}, after, behind).target;
    if (!target) {
      fail(Fault::kTransient, "{}: another table took the name as it was made", spec_->name.text());
    }
    return {target, starts_from_nothing(), staged_};
  }

 private:
  [[nodiscard]] std::vector<Objects> look() const {
    return shared_->ask(spec_->name, std::bind_front(survey_nodes, std::cref(*cluster_)));
  }

  [[nodiscard]] const Object* table_on(std::size_t node) const {
    return visible_table(*cluster_, *spec_, surveys_[node]);
  }

  // The servers behind ON CLUSTER are not looked at.
  [[nodiscard]] bool starts_from_nothing() const {
    return !cluster_->sharded() && surveys_.front().all.empty();
  }

  // `floor` is for the view of a table that starts from nothing.
  [[nodiscard]] std::vector<std::string> statements(std::size_t at, Version floor) const {
    const Node& node = cluster_->nodes()[at];
    const Objects& objects = surveys_[at];
    const auto claim = [&](const TableName& name, const Object* empty) {
      return claim_statements(*cluster_, node, name, empty, design_, marker_,
                              objects.database_seen && node.on_cluster.empty());
    };
    if (staged_) return claim(staging_name(spec_->name, marker_.id), nullptr);
    const Object* reused = table_on(at);
    std::vector<std::string> statements;
    // The servers behind ON CLUSTER were not looked at, and one of them may have lost the table.
    if (reused == nullptr || !node.on_cluster.empty()) {
      statements = claim(storage_, reused != nullptr ? nullptr : objects.find(storage_));
    }
    StoredColumns columns = reused != nullptr ? reused->columns : design_.columns;
    if (const auto commands = refit(columns); !commands.empty()) {
      statements.push_back(alter_statement(node, storage_, commands));
    }
    if (!starts_from_nothing()) floor = {};
    for (const DerivedObject& derived :
         derived_from(*cluster_, *spec_, marker_, columns, floor_expression(floor))) {
      const Object* present = objects.find(derived.name);
      // A view that is there has a floor, which must stay until `expose`.
      if (reused != nullptr && present != nullptr) continue;
      std::ranges::move(derived.statements(node, present, Spares(spec_->name)),
                        std::back_inserter(statements));
    }
    return statements;
  }

  // What is left once every node has the table.
  void finish(const Node& node, const Objects& objects) const {
    const Object* table = find_table(objects, marker_.id);
    const Object* visible = visible_table(*cluster_, *spec_, objects);
    if (table == nullptr || visible == nullptr) return;
    if (table != visible) return carry_additions(node, *visible, *table, false);
    // A view converts values to the types that it lists, and would cut those of a widened column.
    const Object* view = objects.find(current_view(spec_->name));
    const auto is_narrow = [&](const StoredColumn& shown) {
      const StoredColumn* stored = find_column(table->columns, shown.name);
      return stored != nullptr && !holds_all_of(shown.type, stored->type);
    };
    if (view == nullptr || std::ranges::none_of(view->columns, is_narrow)) return;
    const Row floor =
        read_properties(*node.server, view->name,
                        "extract(as_select, " + literal(R"(>= (?:toUInt128\()?('\d+'))") + ")");
    install_derived(*cluster_, node, *spec_, *table, floor.at(0), objects);
  }

  // Also for a fresh table that is to replace this one.
  void keep_types(const Object& table) {
    features_ = features_for(*cluster_, table.marker);
    // It says so itself, and so keeps its typing also where walferry has no record of it.
    if (!table.marker.pipe.empty()) spec_ = &adopted_spec_.emplace(pipe_typed(*spec_));
    // There a time is a String only by an override that has gone, or from when it was text.
    const bool times_are_native =
        !adopted_spec_ && features_.time_type && !table.marker.time_type.empty();
    design_ = design_table(*spec_, features_, times_are_native ? StoredColumns{} : table.columns);
  }

  // The commands that ready `columns` for a reload in place, which get the types that result.
  [[nodiscard]] std::vector<std::string> refit(StoredColumns& columns) const {
    std::vector<std::string> commands;
    for (StoredColumn& present : columns) {
      const auto column = std::ranges::find(spec_->columns, present.name, &Column::name);
      if (column == spec_->columns.end()) continue;
      const StoredColumn& wanted = *find_column(design_.columns, present.name);
      const auto widening = may_widen_ ? widen_column(present, wanted, *column) : std::nullopt;
      // The load may fill it from another source column than the one that it was made for.
      if (misnumbered(present, wanted, columns)) {
        commands.push_back(fmt::format(
            "{} COMMENT {}", widening.value_or("MODIFY COLUMN " + identifier(present.name)),
            literal(wanted.comment)));
      } else if (widening) {
        commands.push_back(*widening);
      }
    }
    return commands;
  }

  [[nodiscard]] bool reusable() const {
    const Object* first = table_on(0);
    const Objects others = look_behind(*cluster_, spec_->name);
    for (const Object& other : others.all) {
      // A swap would drop it.
      if (other.name == storage_ && other.marker.owner != spec_->owner) refuse_taken(other);
    }
    if (first == nullptr || !agree(others, *first) || first->marker.layout != marker_.layout ||
        first->marker.shards != marker_.shards || first->marker.date_type != marker_.date_type ||
        is_stranded(*cluster_, *first)) {
      return false;
    }
    for (std::size_t node = 0; node < surveys_.size(); ++node) {
      const Object* table = table_on(node);
      if (table == nullptr || table->marker != first->marker) return false;
      // In place, plain values would stay in the versions that the load replaces.
      const auto is_hashed_otherwise = [&](const Column& column) {
        const StoredColumn* present = find_column(table->columns, column.name);
        return present != nullptr && present->hashed() != column.hashed;
      };
      if (std::ranges::any_of(spec_->columns, is_hashed_otherwise)) return false;
      StoredColumns columns = table->columns;
      static_cast<void>(refit(columns));
      if (!describe_misfit(columns, design_).empty()) return false;
    }
    return true;
  }

  Cluster* cluster_;
  Surveys* shared_;
  const TableSpec* spec_;
  std::optional<TableSpec> adopted_spec_;
  Features features_;
  Design design_;
  TableName storage_;
  bool may_widen_;
  Marker marker_;
  std::vector<Objects> surveys_ = look();
  bool staged_ = false;
};

TargetPtr expose_on(Cluster& cluster, const Node& node, const TableSpec& spec,
                    const std::string& id, Version floor) {
  const auto is_staged = [prefix = staging_name(spec.name, id).table](const Object& object) {
    return object.name.table.starts_with(prefix);
  };
  Objects objects = survey(cluster, node, spec.name);
  const Object* fresh = find_table(objects, id);
  if (fresh == nullptr) {
    throw Error(Fault::kRejected, fmt::format("{}: the table is gone from ClickHouse at {}",
                                              spec.name.text(), node.server->address()))
        .as_final();
  }
  const auto derived_objects = [&, marker = fresh->marker](const StoredColumns& columns) {
    return derived_from(cluster, spec, marker, columns, floor_expression(floor));
  };
  // The old table stays until every server has swapped, so a later try knows to look at them all.
  const bool swaps = std::ranges::any_of(objects.all, is_staged);
  // No replica may lose its old rows before it has the new. A swap that has begun has seen to that.
  if (&node == &cluster.nodes().front() && (!swaps || fresh->name == staging_name(spec.name, id))) {
    cluster.catch_up(fresh->name);
  }
  if (swaps) {
    const Object* visible = visible_table(cluster, spec, objects);
    if (visible != nullptr && visible != fresh) carry_additions(node, *visible, *fresh, true);
    swap_in(cluster, node, spec, id, objects, derived_objects);
    objects = survey_after_swap(cluster, node, spec.name, id);
  }
  const Object table = *find_table(objects, id);
  if (!table.dependents.empty()) {
    const auto old = std::ranges::find_if(objects.all, [&](const Object& object) {
      return is_staged(object) && object.marker.role == Role::kTable;
    });
    const DerivedObject view = derived_objects(table.columns).back();
    // The old table goes, or the view gets its floor, only after this. So a later try repeats it.
    if (old != objects.all.end() || !view.is(objects.find(view.name))) {
      feed_materialized_views(cluster, node, spec, table, old != objects.all.end() ? *old : table,
                              floor);
    }
  }
  objects = install_derived(cluster, node, spec, table, floor_expression(floor), objects);
  for (const Object& object : objects.all) {
    if (is_staged(object)) drop(node, object.name);
  }
  if (swaps) static_cast<void>(survey_after_swap(cluster, node, spec.name, id));
  return make_target(cluster, spec, table.marker, table.name, table.columns);
}

// What `alter` has to do. A view may ask any shard for a column. So every node gets the new columns
// before any gets the new view, and that before any loses a column.
class Migration {
 public:
  Migration(Cluster& cluster, const TableSpec& from, const TableRef& to)
      : cluster_(&cluster), from_(&from), to_(&to) {}

  [[nodiscard]] TargetPtr carry_out() {
    for (const auto step : {&Migration::extend, &Migration::show, &Migration::trim}) {
      for (const Node& node : cluster_->nodes()) {
        if (!look(node)) return nullptr;
        (this->*step)(node);
      }
      if (step != &Migration::extend) continue;
      if (!look(cluster_->nodes().back()) ||
          !follow_columns_in_exact(*cluster_, table_.name, *from_, to_->spec, changes_.backfills)) {
        return nullptr;
      }
    }
    return make_target(*cluster_, to_->spec, table_.marker, table_.name, table_.columns);
  }

 private:
  // Finds the table and what is left to do to it. False if that cannot be done in place.
  [[nodiscard]] bool look(const Node& node) {
    if (std::exchange(seen_on_, &node) == &node) return true;
    const TableSpec& to = to_->spec;
    if (from_->name != to.name) await_replicas(*cluster_, from_->name, to_->id);
    await_replicas(*cluster_, to.name, to_->id);
    objects_ = survey(*cluster_, node, to.name);
    const Object* table = find_table(objects_, to_->id);
    if (table != nullptr && !is_settled(*cluster_, to, *table)) return false;
    Objects before;
    if (table == nullptr && from_->name != to.name && objects_.all.empty()) {
      before = survey(*cluster_, node, from_->name);
      table = visible_table(*cluster_, *from_, before);
    }
    if (table == nullptr || !holds(table, to_->id) || is_stranded(*cluster_, *table)) return false;
    table_ = *table;
    // Some node has swapped it in, and another has not.
    if (staged_.value_or(is_staged()) != is_staged()) return false;
    staged_ = is_staged();
    const auto changes = changes_to(*cluster_, table_, *from_, to);
    changes_ = changes.value_or(ColumnChanges{});
    return changes.has_value();
  }

  [[nodiscard]] bool is_staged() const {
    return table_.name == staging_name(to_->spec.name, to_->id);
  }

  void change(const Node& node, const std::vector<std::string>& commands) {
    if (commands.empty()) return;
    seen_on_ = nullptr;
    run(node, {alter_statement(node, table_.name, commands)});
  }

  void extend(const Node& node) {
    if (from_->fresh && *from_ != to_->spec && !is_staged()) drain_overlay(node, *from_);
    change(node, changes_.additions);
    change(node, changes_.renames);
    const TableName storage = cluster_->storage(to_->spec.name);
    if (is_staged() || table_.name == storage) return;
    if (!table_.dependents.empty()) {
      log::warn("{} is being renamed; change the query of the materialized view {}, which it feeds",
                table_.name.text(), table_.dependents);
    }
    seen_on_ = nullptr;
    run(node, database_statements(node, storage.space));
    try {
      rename(node, table_.name, storage);
    } catch (const ServerError& error) {
      // No table moves into or out of a Replicated database.
      if (error.code() == kNotImplemented) throw error.as_final();
      throw;
    }
  }

  void show(const Node& node) {
    if (is_staged()) return;
    objects_ =
        install_derived(*cluster_, node, to_->spec, table_, floor_expression(to_->floor), objects_);
  }

  // Before 26.3 the server drops an alias that a materialized view reads, and then fails inserts.
  void require_unread(Server& server, const std::string& alias) const {
    if (table_.dependents.empty() || server.facts().release >= Release{26, 3}) return;
    if (!feeds_view_that_names(server, table_.name, alias)) return;
    throw Error(Fault::kRejected, "it may be in the materialized view " + table_.dependents)
        .as_final();
  }

  void trim(const Node& node) {
    for (const std::string& name : changes_.drops) {
      const bool is_old_name = find_column(table_.columns, name)->is_old_name();
      try {
        if (is_old_name) require_unread(*node.server, name);
        change(node, {"DROP COLUMN " + identifier(name)});
      } catch (const Error& error) {
        // An old name holds no values, and can stay for as long as something of the user's needs
        // it.
        if (!error.is_final() || !is_old_name) throw;
        log::warn("{}: the old name \"{}\" stays as an alias until nothing uses it: {}",
                  table_.name.text(), name, error.what());
      }
    }
    // A Distributed table lists all the columns.
    if (cluster_->sharded() && look(node)) show(node);
    if (from_->name == to_->spec.name) return;
    for (const Object& object : look_up(*node.server, names_taken(*cluster_, from_->name)).all) {
      if (object.marker.id == to_->id && !object.marker.stamp.empty()) drop(node, object.name);
    }
  }

  Cluster* cluster_;
  const TableSpec* from_;
  const TableRef* to_;
  std::optional<bool> staged_;
  // The node that the rest describe, if they still do.
  const Node* seen_on_ = nullptr;
  Objects objects_;
  Object table_;
  ColumnChanges changes_;
};

}  // namespace

TablePlan plan(Cluster& cluster, Surveys& shared, const TableSpec& spec) {
  return Creation(cluster, shared, spec, true).plan();
}

Created create(Cluster& cluster, Surveys& shared, const TableSpec& spec, Version floor) {
  try {
    await_replicas(cluster, spec.name, {});
  } catch (const Error&) {
    // Only a load brings a table to a server that has joined the cluster, or has failed a swap.
    if (!cluster.sharded()) throw;
  }
  try {
    return Creation(cluster, shared, spec, true).carry_out(floor);
  } catch (const Error& error) {
    // Something of the user's, such as a TTL, can keep a column from being widened.
    if (!error.is_final()) throw;
  }
  return Creation(cluster, shared, spec, false).carry_out(floor);
}

std::vector<Opened> open(Cluster& cluster, std::span<const TableRef> tables) {
  const auto names = each_of(tables, [](const TableRef& table) { return table.spec.name; });
  const auto surveys = survey_nodes(cluster, names);
  const std::vector<Objects> behind = look_behind_each(cluster, names, true);
  // What concerns the whole cluster must not pass for one table's trouble below.
  static_cast<void>(cluster.shards());
  std::vector<Opened> opened(tables.size());
  for (std::size_t at = 0; at < tables.size(); ++at) {
    try {
      opened[at] = open_table(cluster, tables[at], surveys[at], behind[at]);
    } catch (const Error& error) {
      opened[at].error = error;
    }
  }
  return opened;
}

TargetPtr expose(Cluster& cluster, const TableTarget& target, Version floor) {
  await_replicas(cluster, target.spec().name, target.id());
  TargetPtr exposed;
  for (const Node& node : cluster.nodes()) {
    exposed = expose_on(cluster, node, target.spec(), target.id(), floor);
  }
  return exposed;
}

// A statement of a killed process, or one that timed out, can take effect between the look and the
// same statement from here. Only one can be under way, so a second look settles it.
TargetPtr alter(Cluster& cluster, const TableSpec& from, const TableRef& to) {
  // Behind ON CLUSTER the refusal may be that of a server which no look reaches.
  if (cluster.nodes().front().on_cluster.empty()) {
    try {
      if (TargetPtr target = Migration(cluster, from, to).carry_out()) return target;
    } catch (const Error& error) {
      if (error.fault() != Fault::kRejected) throw;
    }
  }
  return Migration(cluster, from, to).carry_out();
}

void remove(Cluster& cluster, const TableSpec& spec) {
  for (const Node& node : cluster.nodes())
    drop_owned(node, survey(cluster, node, spec.name), spec.owner);
}

}  // namespace walferry::clickhouse::own_tables
