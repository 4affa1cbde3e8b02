// own_tables::alter.

#include <utility>

#include "base/log.h"
#include "clickhouse/client/sql.h"
#include "clickhouse/ddl/additions.h"
#include "clickhouse/ddl/census.h"
#include "clickhouse/ddl/exact_column.h"
#include "clickhouse/ddl/own_steps.h"
#include "clickhouse/ddl/own_tables.h"
#include "clickhouse/ddl/storage.h"

namespace walferry::clickhouse::own_tables {
namespace {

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

  // A server that drops an alias which a materialized view reads then fails the table's inserts.
  void require_unread(Server& server, const std::string& alias) const {
    if (table_.dependents.empty() || server.facts().features.guards_aliases) return;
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

}  // namespace walferry::clickhouse::own_tables
