// own_tables::plan and own_tables::create.

#include <algorithm>

#include "clickhouse/client/sql.h"
#include "clickhouse/ddl/additions.h"
#include "clickhouse/ddl/census.h"
#include "clickhouse/ddl/own_steps.h"
#include "clickhouse/ddl/own_tables.h"
#include "clickhouse/ddl/storage.h"

namespace walferry::clickhouse::own_tables {
namespace {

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

}  // namespace walferry::clickhouse::own_tables
