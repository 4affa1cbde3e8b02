#include "clickhouse/own_tables.h"

#include <algorithm>

#include "base/log.h"
#include "clickhouse/column_changes.h"
#include "clickhouse/errors.h"
#include "clickhouse/overlay.h"
#include "clickhouse/sql.h"
#include "clickhouse/storage.h"

namespace walferry::clickhouse::own_tables {
namespace {

std::vector<Facade> facades_of(const Cluster& cluster, const TableSpec& spec, const std::string& id,
                               StoredColumns columns, Version floor) {
  Exposure exposure{.name = spec.name,
                    .id = id,
                    .columns = std::move(columns),
                    .floor = floor == Version{} ? "" : literal(floor),
                    .key = key_names(spec),
                    .fresh = spec.fresh};
  for (const Column& column : spec.columns) exposure.shown.push_back(column.name);
  return make_facades(cluster, exposure);
}

Objects survey(const Cluster& cluster, const Node& node, const TableName& table) {
  return look_up(*node.server, names_taken(cluster, table), staging_prefix(table));
}

// `objects` is a survey; it is kept up to date.
void publish_facades(const Cluster& cluster, const Node& node, const TableName& table,
                     const std::vector<Facade>& facades, Objects& objects) {
  constexpr int kRounds = 5;
  for (int round = 1; publish(node, facades, objects, Spares(table)); ++round) {
    if (round == kRounds) fail(Fault::kTransient, "{}: its view keeps changing", table.text());
    objects = survey(cluster, node, table);
  }
}

bool holds(const Object* table, const std::string& id) {
  return table != nullptr && table->marker.role == Role::kTable && table->marker.id == id;
}

// What `create` has to do.
class Creation {
 public:
  Creation(Cluster& cluster, const TableSpec& spec)
      : cluster_(&cluster),
        spec_(&spec),
        design_(design_table(spec, cluster.features())),
        storage_(cluster.storage(spec.name)),
        marker_(make_marker(cluster, spec, design_, random_id())) {
    for (const Node& node : cluster.nodes()) {
      check_names_free(cluster, *node.server, spec, design_,
                       surveys_.emplace_back(survey(cluster, node, spec.name)));
    }
    const auto ours = [&](const Objects& objects) { return table_in(objects) != nullptr; };
    if (std::ranges::none_of(surveys_, ours)) return;
    staged_ = !reusable();
    if (!staged_) marker_.id = table_in(surveys_.front())->marker.id;
  }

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
    if (!starts_from_nothing()) floor = {};
    for (const Facade& facade : facades_of(*cluster_, *spec_, id(), columns, floor)) {
      const Object* present = objects.find(facade.name);
      // A view that is there has a floor, which must stay until `expose`.
      if (reused && present != nullptr) continue;
      std::ranges::move(facade.statements(node, present, Spares(spec_->name)),
                        std::back_inserter(statements));
    }
    return statements;
  }

 private:
  [[nodiscard]] const Object* table_in(const Objects& objects) const {
    const Object* table = objects.find(storage_);
    return table != nullptr && table->marker.role == Role::kTable ? table : nullptr;
  }

  [[nodiscard]] bool reusable() const {
    const Object* first = table_in(surveys_.front());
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
  Design design_;
  TableName storage_;
  Marker marker_;
  std::vector<Objects> surveys_;
  bool staged_ = false;
};

// Exchanges the facades along with the table, so that readers go straight from the old pair to the
// new. `objects` is from before; the old objects end up under staging names.
void swap_in(const Node& node, const TableName& staged, const Object& old,
             const std::vector<Facade>& facades, const Objects& objects) {
  const auto pair = [](const TableName& a, const TableName& b) {
    return identifier(a) + " AND " + identifier(b);
  };
  std::vector<std::string> pairs = {pair(staged, old.name)};
  for (const Facade& facade : facades) {
    if (objects.find(facade.name) == nullptr) {
      // The view needs it from the moment of the exchange.
      if (facade.role == Role::kOverlay) run(node, {facade.statement(facade.name, node)});
      continue;
    }
    const TableName spare{staged.space, fmt::format("{}_{}", staged.table, pairs.size())};
    // An earlier try may have left one that has another floor.
    if (objects.find(spare) != nullptr) drop(node, spare);
    run(node, {facade.statement(spare, node)});
    pairs.push_back(pair(spare, facade.name));
  }
  try {
    run(node, {"EXCHANGE TABLES " + join(pairs) + node.on_cluster});
  } catch (const ServerError& error) {
    // A Replicated database exchanges one pair at a time.
    if (error.code() != kNotImplemented) throw;
    run(node, {"EXCHANGE TABLES " + pairs.front() + node.on_cluster});
  }
  log::info("{} was replaced by a fresh table, without anything that was added to it by hand",
            old.name.text());
  if (!old.dependents.empty()) {
    log::warn(
        "{}: the reloaded rows did not pass through the materialized "
        "view {}; refill that view's table, and check its query against the new columns",
        old.name.text(), old.dependents);
  }
}

Objects survey_after_swap(const Cluster& cluster, const Node& node, const TableTarget& target) {
  const TableName storage = cluster.storage(target.spec().name);
  Objects objects = survey(cluster, node, target.spec().name);
  if (!holds(objects.find(storage), target.id())) {
    fail(Fault::kTransient, "{}: an earlier swap arrived late and undid this one", storage.text());
  }
  return objects;
}

// Gives the table's columns.
StoredColumns expose_on(const Cluster& cluster, const Node& node, const TableTarget& target,
                        Version floor) {
  const TableSpec& spec = target.spec();
  const TableName storage = cluster.storage(spec.name);
  const TableName staged = staging_name(spec.name, target.id());
  Objects objects = survey(cluster, node, spec.name);
  const Object* old = objects.find(storage);
  // The ids tell whether the swap is done; a second one would undo it.
  const bool waiting = holds(objects.find(staged), target.id());
  const bool had_staged = objects.find(staged) != nullptr;
  if (!waiting && !holds(old, target.id())) {
    fail(Fault::kRejected, "{}: the table is gone from ClickHouse at {}; resync it", storage.text(),
         node.server->address());
  }
  StoredColumns columns = read_columns(*node.server, waiting ? staged : storage);
  const std::vector<Facade> facades = facades_of(cluster, spec, target.id(), columns, floor);
  if (waiting) {
    check_facade_names(cluster, spec.name, objects);
    if (old == nullptr) {
      run(node, {fmt::format("RENAME TABLE {} TO {}{}", identifier(staged), identifier(storage),
                             node.on_cluster)});
    } else if (old->marker.role == Role::kTable && old->marker.owner == spec.owner) {
      swap_in(node, staged, *old, facades, objects);
    } else {
      refuse_taken(*old);
    }
    objects = survey_after_swap(cluster, node, target);
  }
  publish_facades(cluster, node, spec.name, facades, objects);
  for (const Object& object : objects.all) {
    if (object.name.table.starts_with(staged.table)) drop(node, object.name);
  }
  // Only from here on does a late swap find nothing to exchange.
  if (had_staged) survey_after_swap(cluster, node, target);
  return columns;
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

void drop_old_facades(const Cluster& cluster, const Node& node, const TableName& name,
                      const std::string& id) {
  for (const Object& object : look_up(*node.server, names_taken(cluster, name)).all) {
    if (object.marker.id == id && !object.marker.stamp.empty()) drop(node, object.name);
  }
}

// Looks at what is left to do, and does it.
TargetPtr try_alter(Cluster& cluster, const TableSpec& from, const TableSpec& to,
                    const std::string& id, Version floor) {
  const TableName storage = cluster.storage(to.name);
  StoredColumns columns;
  for (const Node& node : cluster.nodes()) {
    const auto table = find_alterable(cluster, node, from.name, to.name, id);
    if (!table) return nullptr;
    const auto changes =
        plan_column_changes(from, to, read_columns(*node.server, table->name), cluster.features());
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
    columns = read_columns(*node.server, storage);
    std::erase_if(columns, [&](const StoredColumn& column) {
      return std::ranges::count(changes->drops, column.name) != 0;
    });
    Objects objects = survey(cluster, node, to.name);
    publish_facades(cluster, node, to.name, facades_of(cluster, to, id, columns, floor), objects);
    for (const std::string& name : changes->drops) {
      alter_columns(node, storage, {"DROP COLUMN " + identifier(name)});
    }
    if (from.name != to.name) drop_old_facades(cluster, node, from.name, id);
  }
  return make_target(cluster, to, id, storage, columns);
}

}  // namespace

TablePlan plan(Cluster& cluster, const TableSpec& spec) {
  const Creation creation(cluster, spec);
  return {creation.statements(0, {}), describe_risks(spec, creation.design(), cluster.features())};
}

TargetPtr create(Cluster& cluster, const TableSpec& spec, Version floor) {
  const Creation creation(cluster, spec);
  for (std::size_t node = 0; node < cluster.nodes().size(); ++node) {
    for (const TableName& name : creation.leftovers(node)) drop(cluster.nodes()[node], name);
    run(cluster.nodes()[node], creation.statements(node, floor));
  }
  // IF NOT EXISTS also passes when another got there first.
  const auto target = open_table(cluster, spec, creation.id());
  if (!target) {
    fail(Fault::kTransient, "{}: another table took the name as it was made", spec.name.text());
  }
  return creation.starts_from_nothing() ? target->as_made_empty() : target;
}

TargetPtr expose(Cluster& cluster, const TableTarget& target, Version floor) {
  StoredColumns columns;
  for (const Node& node : cluster.nodes()) columns = expose_on(cluster, node, target, floor);
  return make_target(cluster, target.spec(), target.id(), cluster.storage(target.spec().name),
                     columns);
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
