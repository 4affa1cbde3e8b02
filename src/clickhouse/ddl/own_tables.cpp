#include "clickhouse/ddl/own_tables.h"

#include <algorithm>

#include "base/log.h"
#include "clickhouse/ddl/column_changes.h"
#include "clickhouse/ddl/overlay.h"
#include "clickhouse/client/sql.h"
#include "clickhouse/ddl/storage.h"
#include "clickhouse/ddl/swap.h"

namespace walferry::clickhouse::own_tables {
namespace {

std::vector<DerivedObject> derived_from(const Cluster& cluster, const TableSpec& spec, const std::string& id,
                               StoredColumns columns, Version floor) {
  Exposure exposure{.name = spec.name,
                    .id = id,
                    .columns = std::move(columns),
                    .floor = floor == Version{} ? "" : literal(floor),
                    .key = key_names(spec),
                    .fresh = spec.fresh};
  for (const Column& column : spec.columns) exposure.shown.push_back(column.name);
  return make_derived(cluster, exposure);
}

// `objects` is a survey; it is kept up to date.
void install_derived(const Cluster& cluster, const Node& node, const TableName& table,
                     const std::vector<DerivedObject>& derived_objects, Objects& objects) {
  constexpr int kRounds = 5;
  for (int round = 1; install(node, derived_objects, objects, Spares(table)); ++round) {
    if (round == kRounds) fail(Fault::kTransient, "{}: its view keeps changing", table.text());
    objects = survey(cluster, node, table);
  }
}

// What `create` has to do.
class Creation {
 public:
  Creation(Cluster& cluster, const TableSpec& spec)
      : cluster_(&cluster),
        spec_(&spec),
        features_(cluster.features()),
        design_(design_table(spec, features_)),
        storage_(cluster.storage(spec.name)) {
    for (const Node& node : cluster.nodes()) {
      check_names_free(cluster, *node.server, spec, design_,
                       surveys_.emplace_back(survey(cluster, node, spec.name)));
    }
    for (std::size_t node = 0; node < surveys_.size() && !staged_; ++node) {
      if (const Object* table = table_in(surveys_[node])) {
        keep_types(*table, *cluster.nodes()[node].server);
        staged_ = true;
      }
    }
    marker_ = make_marker(cluster, spec, design_, random_id());
    if (staged_ && reusable()) {
      staged_ = false;
      marker_ = table_in(surveys_.front())->marker;
    }
    features_.wide_timestamps = features_for(cluster, marker_).wide_timestamps;
  }

  [[nodiscard]] const Features& features() const { return features_; }
  [[nodiscard]] const Design& design() const { return design_; }
  [[nodiscard]] const std::string& id() const { return marker_.id; }
  [[nodiscard]] TableName table() const {
    return staged_ ? staging_name(spec_->name, id()) : storage_;
  }

  // The servers behind ON CLUSTER are not looked at.
  [[nodiscard]] bool starts_from_nothing() const {
    return !cluster_->sharded() && surveys_.front().all.empty();
  }

  [[nodiscard]] std::vector<TableName> leftovers(std::size_t node) const {
    std::vector<TableName> names;
    for (const Object& object : surveys_[node].all) {
      if (object.name.table.starts_with(staging_prefix(spec_->name))) names.push_back(object.name);
    }
    return names;
  }

  // `floor` is for the view of a table that starts from nothing.
  [[nodiscard]] std::vector<std::string> statements(std::size_t at, Version floor) const {
    const Node& node = cluster_->nodes()[at];
    const Objects& objects = surveys_[at];
    if (staged_) return claim_statements(*cluster_, node, table(), nullptr, design_, marker_);
    const bool reused = table_in(objects) != nullptr;
    std::vector<std::string> statements;
    // The servers behind ON CLUSTER were not looked at, and one of them may have lost the table.
    if (!reused || !node.on_cluster.empty()) {
      const Object* adopted = reused ? nullptr : objects.find(storage_);
      statements = claim_statements(*cluster_, node, storage_, adopted, design_, marker_);
    }
    const StoredColumns columns = reused ? read_columns(*node.server, storage_) : design_.columns;
    if (const auto commands = renumbering(columns); !commands.empty()) {
      statements.push_back(alter_statement(node, storage_, commands));
    }
    if (!starts_from_nothing()) floor = {};
    for (const DerivedObject& derived : derived_from(*cluster_, *spec_, id(), columns, floor)) {
      const Object* present = objects.find(derived.name);
      // A view that is there has a floor, which must stay until `expose`.
      if (reused && present != nullptr) continue;
      std::ranges::move(derived.statements(node, present, Spares(spec_->name)),
                        std::back_inserter(statements));
    }
    return statements;
  }

 private:
  [[nodiscard]] const Object* table_in(const Objects& objects) const {
    const Object* table = objects.find(storage_);
    return table != nullptr && table->marker.role == Role::kTable ? table : nullptr;
  }

  // Also for a fresh table that is to replace this one.
  void keep_types(const Object& table, Server& server) {
    features_ = features_for(*cluster_, table.marker);
    // There a time is a String only by an override that has gone, or from when it was text.
    const bool times_are_native = features_.time_type && !table.marker.time_type.empty();
    design_ = design_table(*spec_, features_,
                           times_are_native ? StoredColumns{} : read_columns(server, storage_));
  }

  // A reload in place may fill a column from another source column than the one it was made for.
  [[nodiscard]] std::vector<std::string> renumbering(const StoredColumns& actual) const {
    std::vector<std::string> commands;
    for (const Column& column : spec_->columns) {
      const StoredColumn& wanted = *find_column(design_.columns, column.name);
      const StoredColumn* present = find_column(actual, column.name);
      if (present == nullptr || !misnumbered(*present, wanted, actual)) continue;
      commands.push_back(
          fmt::format("COMMENT COLUMN {} {}", identifier(column.name), literal(wanted.comment)));
    }
    return commands;
  }

  [[nodiscard]] bool reusable() const {
    const Object* first = table_in(surveys_.front());
    const Objects others = look_behind(*cluster_, cluster_->nodes().front(), spec_->name);
    for (const Object& other : others.all) {
      // A swap would drop it.
      if (other.name == storage_ && other.marker.owner != spec_->owner) refuse_taken(other);
    }
    if (first == nullptr || !agree(others, *first)) return false;
    for (std::size_t node = 0; node < surveys_.size(); ++node) {
      const Object* table = table_in(surveys_[node]);
      if (table == nullptr || table->marker != first->marker ||
          table->marker.layout != marker_.layout || table->marker.shards != marker_.shards ||
          !describe_misfit(read_columns(*cluster_->nodes()[node].server, storage_), design_)
               .empty()) {
        return false;
      }
    }
    return true;
  }

  Cluster* cluster_;
  const TableSpec* spec_;
  Features features_;
  Design design_;
  TableName storage_;
  Marker marker_;
  std::vector<Objects> surveys_;
  bool staged_ = false;
};

TargetPtr expose_on(const Cluster& cluster, const Node& node, const TableSpec& spec,
                    const std::string& id, Version floor) {
  const TableName storage = cluster.storage(spec.name);
  const auto is_staged = [prefix = staging_name(spec.name, id).table](const Object& object) {
    return object.name.table.starts_with(prefix);
  };
  const auto derived_objects = [&](const StoredColumns& columns) {
    return derived_from(cluster, spec, id, columns, floor);
  };
  Objects objects = survey(cluster, node, spec.name);
  if (find_table(objects, id) == nullptr) {
    fail(Fault::kRejected, "{}: the table is gone from ClickHouse at {}; resync it", storage.text(),
         node.server->address());
  }
  // The old table stays until every server has swapped, so a later try knows to look at them all.
  const bool swaps = std::ranges::any_of(objects.all, is_staged);
  if (swaps) {
    swap_in(cluster, node, spec, id, objects, derived_objects);
    objects = survey_after_swap(cluster, node, spec.name, id);
  }
  const Marker marker = find_table(objects, id)->marker;
  const StoredColumns columns = read_columns(*node.server, storage);
  install_derived(cluster, node, spec.name, derived_objects(columns), objects);
  for (const Object& object : objects.all) {
    if (is_staged(object)) drop(node, object.name);
  }
  if (swaps) static_cast<void>(survey_after_swap(cluster, node, spec.name, id));
  return make_target(cluster, spec, marker, storage, columns);
}

// Table `id` under its old or its new name; none if it is elsewhere, or the new one is not free.
std::optional<Object> find_alterable(const Cluster& cluster, const Node& node,
                                     const TableName& from, const TableName& to,
                                     const std::string& id) {
  const Objects objects = look_up(*node.server, names_taken(cluster, to));
  if (const Object* table = objects.find(cluster.storage(to)); holds(table, id)) return *table;
  if (from == to || !objects.all.empty()) return std::nullopt;
  const Objects before = look_up(*node.server, {cluster.storage(from)});
  if (const Object* table = before.find(cluster.storage(from)); holds(table, id)) return *table;
  return std::nullopt;
}

void alter_columns(const Node& node, const TableName& table,
                   const std::vector<std::string>& commands) {
  if (!commands.empty()) run(node, {alter_statement(node, table, commands)});
}

void move_table(const Node& node, const Object& table, const TableName& to) {
  if (table.name == to) return;
  run(node, database_statements(node, to.space));
  run(node, {fmt::format("RENAME TABLE {} TO {}{}", identifier(table.name), identifier(to),
                         node.on_cluster)});
}

void drop_old_derived(const Cluster& cluster, const Node& node, const TableName& name,
                      const std::string& id) {
  for (const Object& object : look_up(*node.server, names_taken(cluster, name)).all) {
    if (object.marker.id == id && !object.marker.stamp.empty()) drop(node, object.name);
  }
}

// Looks at what is left to do, and does it.
TargetPtr try_alter(Cluster& cluster, const TableSpec& from, const TableSpec& to,
                    const std::string& id, Version floor) {
  const TableName storage = cluster.storage(to.name);
  TargetPtr target;
  for (const Node& node : cluster.nodes()) {
    const auto table = find_alterable(cluster, node, from.name, to.name, id);
    if (!table) return nullptr;
    StoredColumns columns = read_columns(*node.server, table->name);
    // Before markers had `years`, a reload in place left the columns' comments as they were.
    const auto changes = plan_column_changes(
        from, to, columns, features_for(cluster, table->marker), !table->marker.years.empty());
    if (!changes) return nullptr;
    if (!table->dependents.empty() &&
        (table->name != storage || !changes->renames.empty() || !changes->drops.empty())) {
      log::warn(
          "{} feeds the materialized view {}, and a name in it is changing; if that view's query "
          "uses the old name, inserts fail until it is changed",
          table->name.text(), table->dependents);
    }
    if (from.fresh && from != to) drain_overlay(node, from);
    // In this order the old view works until the renames, and the new one from then on.
    alter_columns(node, table->name, changes->additions);
    alter_columns(node, table->name, changes->renames);
    move_table(node, *table, storage);
    if (from != to || !changes->additions.empty()) columns = read_columns(*node.server, storage);
    std::erase_if(columns, [&](const StoredColumn& column) {
      return std::ranges::count(changes->drops, column.name) != 0;
    });
    Objects objects = survey(cluster, node, to.name);
    install_derived(cluster, node, to.name, derived_from(cluster, to, id, columns, floor), objects);
    for (const std::string& name : changes->drops) {
      alter_columns(node, storage, {"DROP COLUMN " + identifier(name)});
    }
    if (from.name != to.name) drop_old_derived(cluster, node, from.name, id);
    target = make_target(cluster, to, table->marker, storage, columns);
  }
  return target;
}

}  // namespace

TablePlan plan(Cluster& cluster, const TableSpec& spec) {
  const Creation creation(cluster, spec);
  return {creation.statements(0, {}), describe_risks(spec, creation.design(), creation.features())};
}

Created create(Cluster& cluster, const TableSpec& spec, Version floor) {
  const Creation creation(cluster, spec);
  for (std::size_t node = 0; node < cluster.nodes().size(); ++node) {
    for (const TableName& name : creation.leftovers(node)) drop(cluster.nodes()[node], name);
    run(cluster.nodes()[node], creation.statements(node, floor));
  }
  // IF NOT EXISTS also passes when another got there first.
  const auto target = open_table(cluster, spec, creation.id()).target;
  if (!target) {
    fail(Fault::kTransient, "{}: another table took the name as it was made", spec.name.text());
  }
  return {target, creation.starts_from_nothing(), creation.table() != cluster.storage(spec.name)};
}

TargetPtr expose(Cluster& cluster, const TableTarget& target, Version floor) {
  TargetPtr exposed;
  for (const Node& node : cluster.nodes()) {
    exposed = expose_on(cluster, node, target.spec(), target.id(), floor);
  }
  return exposed;
}

// A statement of a killed process, or one that timed out, can take effect between the look and the
// same statement from here. Only one can be under way, so a second look settles it.
TargetPtr alter(Cluster& cluster, const TableSpec& from, const TableSpec& to, const std::string& id,
                Version floor) {
  // Behind ON CLUSTER the refusal may be that of a server which no look reaches.
  if (cluster.nodes().front().on_cluster.empty()) {
    try {
      if (TargetPtr target = try_alter(cluster, from, to, id, floor)) return target;
    } catch (const Error& error) {
      if (error.fault() != Fault::kRejected) throw;
    }
  }
  return try_alter(cluster, from, to, id, floor);
}

}  // namespace walferry::clickhouse::own_tables
