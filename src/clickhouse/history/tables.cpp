#include "clickhouse/history/tables.h"

#include <algorithm>

#include "base/each_of.h"
#include "base/log.h"
#include "clickhouse/client/sql.h"
#include "clickhouse/ddl/additions.h"
#include "clickhouse/ddl/column_changes.h"
#include "clickhouse/ddl/exact_column.h"
#include "clickhouse/ddl/storage.h"
#include "clickhouse/ddl/swap.h"
#include "clickhouse/history/design.h"
#include "clickhouse/history/hash_table.h"
#include "clickhouse/history/seal.h"
#include "clickhouse/history/views.h"
#include "clickhouse/mutations.h"
#include "model/column_diff.h"

namespace walferry::clickhouse::history {
namespace {

Search search_for(const TableSpec& spec) {
  return {names_of_history(spec.name), staging_prefix(spec.name)};
}

const Object* versions_in(const Objects& objects, const TableSpec& spec, const std::string& id) {
  const Object* table = objects.find(storage_of(spec));
  const bool is_it =
      table != nullptr && table->marker.role == Role::kVersions && table->marker.id == id;
  return is_it ? table : nullptr;
}

const Object& require_versions(const Objects& objects, const TableSpec& spec) {
  const Object* table = objects.find(storage_of(spec));
  if (table == nullptr || table->marker.role != Role::kVersions) {
    fail(Fault::kTransient, "{}: it has just gone from ClickHouse", storage_of(spec).text());
  }
  return *table;
}

std::optional<ColumnChanges> changes_to(const Cluster& cluster, const Object& table,
                                        const TableSpec& from, const TableSpec& to) {
  const Features features = features_for(cluster, table.marker);
  if (design_versions(to, features).layout != table.marker.layout) return std::nullopt;
  return plan_column_changes(without_layout(from), without_layout(to), table.columns, features);
}

// In the place of those for other tables. A seal visits every part and leaves an outdated one for
// each, so there should be few. It rewrites all of a compact part, and two columns of a wide one.
std::vector<std::string> settings_for_seals(const Cluster& cluster) {
  return cluster.known_settings(
      {{"merge_selector_base", 3}, {"old_parts_lifetime", 10}, {"min_level_for_wide_part", 0}});
}

// A seal's mutation names the table and its key, and would fail for good if they changed under it.
void require_rest(Cluster& cluster, const TableName& table) {
  if (!await_mutations(cluster, table).ended_or_fail()) {
    fail(Fault::kTransient, "{}: a mutation of it is still running", table.text());
  }
}

}  // namespace

Objects Tables::survey(const TableSpec& spec) const {
  const Search search = search_for(spec);
  return look_up_each(cluster_.entry(), {&search, 1}, {.columns = true}).front();
}

Objects Tables::survey_for_creation(const TableSpec& spec) const {
  const std::string sign = sign_of_replicas(cluster_, cluster_.entry(), storage_of(spec));
  if (!sign.empty()) {
    fail(Fault::kConfig,
         "{}: a history needs all its readers on one ClickHouse server, but {}; remove `history`",
         spec.name.text(), sign);
  }
  if (announcements_.name().space.find('.') != std::string::npos) {
    fail(Fault::kConfig, "a history needs a destination.state_database with no dot in its name");
  }
  // A seal's own aliases start so, and would hide such a column.
  for (const std::string& name : key_names(spec)) {
    if (!name.starts_with("_w_")) continue;
    fail(Fault::kConfig, "{}: a history's key cannot have the name {}; change it with column_names",
         spec.name.text(), name);
  }
  Objects objects = survey(spec);
  for (const Object& object : objects.all) {
    const Marker& marker = object.marker;
    const bool ours = object.name == storage_of(spec)
                          ? marker.role == Role::kVersions && marker.owner == spec.owner
                          : marker.role == Role::kHistoryView ||
                                object.name.table.starts_with(staging_prefix(spec.name));
    if (!ours) refuse_taken(object);
  }
  return objects;
}

Object Tables::make_new(const TableSpec& spec, std::vector<std::string>& statements) const {
  Design design = design_versions(spec, cluster_.features());
  design.settings = settings_for_seals(cluster_);
  Object table{storage_of(spec), make_marker(cluster_, spec, design, random_id()), "",
               design.columns};
  table.marker.role = Role::kVersions;
  table.marker.origin = std::to_string(spec.history);
  statements = claim_statements(cluster_, node(), table.name, nullptr, design, table.marker);
  return table;
}

TablePlan Tables::plan(const TableSpec& spec) {
  TablePlan plan;
  if (survey_for_creation(spec).find(storage_of(spec)) != nullptr) return plan;
  const Object table = make_new(spec, plan.statements);
  for (const DerivedObject& view : make_views(cluster_, spec, table, announcements_.name())) {
    plan.statements.push_back(view.statement(view.name, node()));
  }
  return plan;
}

Created Tables::create(const TableSpec& spec) {
  if (survey_for_creation(spec).find(storage_of(spec)) == nullptr) {
    std::vector<std::string> statements;
    static_cast<void>(make_new(spec, statements));
    run(node(), statements);
  } else if (!rebuild(spec)) {
    fail(Fault::kRejected, "{}: a column's default does not fit its type", spec.name.text());
  }
  return {install_views(spec)};
}

void Tables::hash_versions(const TableSpec& spec, const HashedColumns& columns) {
  if (columns.empty() || survey_for_creation(spec).find(storage_of(spec)) == nullptr) return;
  // `create` says what is wrong, and makes the views.
  static_cast<void>(rebuild(spec, columns));
}

std::vector<Opened> Tables::open(std::span<const TableRef> tables) {
  const auto searches = each_of(tables, [](const TableRef& ref) { return search_for(ref.spec); });
  const std::vector<Objects> surveys = look_up_each(cluster_.entry(), searches, {.columns = true});
  std::vector<Opened> opened(tables.size());
  for (std::size_t at = 0; at < tables.size(); ++at) {
    const TableSpec& spec = tables[at].spec;
    const Object* table = versions_in(surveys[at], spec, tables[at].id);
    if (table == nullptr) continue;
    try {
      opened[at].target = make_target(cluster_, spec, table->marker, table->name, table->columns);
      const auto changes = changes_to(cluster_, *table, spec, spec);
      opened[at].intact =
          changes && changes->empty() &&
          installed(make_views(cluster_, spec, *table, announcements_.name()), surveys[at]);
    } catch (const Error& error) {
      opened[at] = {.error = error};
    }
  }
  return opened;
}

TargetPtr Tables::alter(const TableSpec& from, const TableSpec& to, const std::string& id) {
  if (versions_in(survey(to), to, id) == nullptr) {
    if (versions_in(survey(from), from, id) == nullptr) return nullptr;
    if (const Objects taken = survey(to); !taken.all.empty()) refuse_taken(taken.all.front());
    require_rest(cluster_, storage_of(from));
    run(node(), database_statements(node(), to.name.space));
    rename(node(), storage_of(from), storage_of(to));
  }
  if (from != to) require_rest(cluster_, storage_of(to));
  // With equal specs, what cannot be put right in place has lost values.
  if (!change_in_place(from, to) && (from == to || !rebuild(to))) return nullptr;
  TargetPtr target = install_views(to);
  if (from.name == to.name) return target;
  for (const Object& object : survey(from).all) {
    if (object.marker.id == id && object.marker.role == Role::kHistoryView)
      drop(node(), object.name);
  }
  return target;
}

void Tables::remove(const TableSpec& spec) {
  const Objects objects = survey(spec);
  const Object* table = objects.find(storage_of(spec));
  if (table != nullptr && table->marker.owner == spec.owner) {
    drop(node(), plan_table_name(announcements_.name().space, table->marker.id));
  }
  drop_owned(node(), objects, spec.owner);
}

bool Tables::change_in_place(const TableSpec& from, const TableSpec& to) {
  const TableName table = storage_of(to);
  const auto change = [&](const std::vector<std::string>& commands) {
    if (!commands.empty()) run(node(), {alter_statement(node(), table, commands)});
  };
  const auto look = [&] {
    return changes_to(cluster_, require_versions(survey(to), to), from, to);
  };
  try {
    std::optional<ColumnChanges> changes = look();
    if (!changes) return false;
    change(changes->additions);
    change(changes->renames);
    if (!follow_columns_in_exact(cluster_, table, from, to, changes->backfills)) return false;
    changes = look();
    if (!changes) return false;
    // The views let go of the old names first.
    if (!changes->drops.empty()) static_cast<void>(install_views(to));
    for (const std::string& name : changes->drops) change({"DROP COLUMN " + identifier(name)});
    return true;
  } catch (const Error& error) {
    // As for a column of the sort order.
    if (!error.is_final()) throw;
    return false;
  }
}

// The server copies the versions into a fresh table, which takes the old one's place. The fresh
// one's name is used once, and a later try drops it first, so no exchange can come twice or late.
bool Tables::rebuild(const TableSpec& spec, const HashedColumns& hashable) {
  const Objects objects = survey(spec);
  const Object& old = require_versions(objects, spec);
  std::optional<Rebuild> planned =
      plan_rebuild(spec, features_for(cluster_, old.marker), old, hashable.ids);
  if (!planned || planned->needless) return planned.has_value();
  drop_staged(node(), objects, spec.name);
  Server& server = cluster_.entry();
  require_rest(cluster_, old.name);
  Design& design = planned->design;
  design.settings = read_settings(server, old.name);
  Object fresh{staging_name(spec.name, random_id()), old.marker, "", design.columns};
  fresh.marker.layout = design.layout;
  fresh.marker.origin = std::to_string(spec.history);
  run(node(), claim_statements(cluster_, node(), fresh.name, nullptr, design, fresh.marker, true));
  carry_additions(node(), old, fresh, true);
  const std::string joins = join_hashes(server, old.name, planned->to_hash, hashable.secret,
                                        staging_name(spec.name, random_id()));
  Settings settings = {{"max_partitions_per_insert_block", "0"},
                       {"max_query_size", kLongestStatement}};
  if (!joins.empty()) {
    // This one keeps on disk what does not fit in memory.
    settings.insert(settings.end(), {{"join_algorithm", "grace_hash"},
                                     {"max_bytes_in_join", "268435456"},
                                     {"join_use_nulls", "0"}});
  }
  server.insert_select(
      fmt::format("INSERT INTO {} ({}) SELECT {} FROM {}{}", identifier(fresh.name),
                  identifiers(each_of(design.columns, &StoredColumn::name)), join(planned->values),
                  identifier(old.name), joins),
      std::move(settings));
  run(node(),
      {fmt::format("EXCHANGE TABLES {} AND {}", identifier(fresh.name), identifier(old.name))});
  log::info("{} was rewritten with all its versions", old.name.text());
  return true;
}

TargetPtr Tables::install_views(const TableSpec& spec) {
  constexpr int kRounds = 5;
  announcements_.create();
  for (int round = 0; round < kRounds; ++round) {
    const Objects objects = survey(spec);
    const Object& table = require_versions(objects, spec);
    if (install(node(), make_views(cluster_, spec, table, announcements_.name()), objects,
                Spares(spec.name))) {
      continue;
    }
    drop_staged(node(), objects, spec.name);
    return make_target(cluster_, spec, table.marker, table.name, table.columns);
  }
  fail(Fault::kTransient, "{}: its views keep changing", spec.name.text());
}

}  // namespace walferry::clickhouse::history
