#include "clickhouse/room.h"

#include <algorithm>
#include <map>
#include <set>
#include <vector>

#include "clickhouse/ddl/derived_object.h"
#include "clickhouse/history/design.h"
#include "clickhouse/unified/member_registry.h"
#include "model/values.h"

namespace walferry::clickhouse {
namespace {

// A request to Keeper holds one MiB, and an exchange has two definitions in one.
constexpr std::size_t kLongestInKeeper = 500'000;

// What is yet to be made.
struct Footprint {
  std::set<std::string> databases;
  std::set<TableName> tables;
  std::set<TableName> views;
  // Of the tables, those that have replicas wherever any can.
  std::set<TableName> stores;
  // The tables that are named after a history's id, each by that history's table of versions.
  std::set<TableName> plans;

  void add_store(const TableName& name) {
    databases.insert(name.space);
    tables.insert(name);
    stores.insert(name);
  }

  void add(const Cluster& cluster, const std::string& state_database, const Demand& demand) {
    const TableSpec& spec = demand.spec;
    if (spec.history != 0) {
      for (const TableName& name : names_of_history(spec.name)) views.insert(name);
      views.erase(history::storage_of(spec));
      add_store(history::storage_of(spec));
      plans.insert(history::storage_of(spec));
      add_store({state_database, "snapshots"});
    } else {
      add_store(cluster.storage(spec.name));
      tables.insert(spec.name);
      if (spec.fresh) tables.insert(overlay_name(spec.name));
      views.insert(current_view(spec.name));
    }
    if (spec.record_source) add_store(members_table(spec.name.space));
    for (const TableName& view : demand.views) {
      add_store(members_table(view.space));
      if (spec.history == 0) {
        views.insert({view, current_view(view)});
      } else {
        views.insert({history_view(view), as_of_view(view), snapshot_view(view)});
      }
    }
  }

  void leave_out_present(Server& server) {
    for (const Row& row : server.select("SELECT name FROM system.databases")) {
      databases.erase(row.at(0));
    }
    std::set<std::string> spaces;
    for (const TableName& table : tables) spaces.insert(literal(table.space));
    for (const Row& row : server.select(
             fmt::format("SELECT database, name FROM system.tables WHERE database IN ({})",
                         join({spaces.begin(), spaces.end()})),
             {{"max_query_size", kLongestStatement}})) {
      for (auto* names : {&tables, &views, &stores, &plans}) names->erase({row.at(0), row.at(1)});
    }
  }
};

// By name: the limits that are set, and how many of each kind of object the server has.
std::map<std::string, std::size_t> read_limits(Server& server) {
  std::map<std::string, std::size_t> figures;
  try {
    for (const Row& row : server.select(
             "SELECT name, value FROM system.server_settings WHERE name LIKE 'max%num_to_throw' "
             "AND value != '0' UNION ALL SELECT metric, toString(value) FROM system.metrics WHERE "
             "metric LIKE 'Attached%' UNION ALL SELECT 'databases', toString(count()) FROM "
             "system.databases WHERE lower(name) NOT IN ('system', 'information_schema')")) {
      figures[row.at(0)] = values::parse_number<std::size_t>(row.at(1)).value_or(0);
    }
  } catch (const ServerError& error) {
    if (error.code() != kAccessDenied) throw;
  }
  return figures;
}

// Each member's branch names each of its columns, and takes about this much beside them.
void require_short_unions(Cluster& cluster, std::span<const Demand> demands) {
  constexpr std::size_t kPerBranch = 120;
  std::map<TableName, std::size_t> lengths;
  for (const Demand& demand : demands) {
    if (demand.spec.history != 0) continue;
    for (const TableName& view : demand.views) {
      lengths[view] += kPerBranch + identifiers(column_names(demand.spec)).size();
    }
  }
  for (const auto& [view, bytes] : lengths) {
    if (passes_keeper(cluster, view)) require_keeper_takes(view, bytes);
  }
}

}  // namespace

void require_room(Cluster& cluster, const std::string& state_database,
                  std::span<const Demand> demands) {
  require_short_unions(cluster, demands);
  std::map<std::string, std::size_t> figures = read_limits(cluster.entry());
  const auto is_limit = [](const auto& figure) { return figure.first.starts_with("max_"); };
  if (std::ranges::none_of(figures, is_limit)) return;
  Footprint missing;
  missing.add_store({state_database, "state"});
  for (const Demand& demand : demands) missing.add(cluster, state_database, demand);
  missing.leave_out_present(cluster.entry());
  std::erase_if(missing.stores,
                [&](const TableName& name) { return !cluster.placement(name.space).replicated(); });

  std::vector<std::string> excesses;
  const auto compare = [&](std::string_view what, std::size_t more, const std::string& present,
                           const std::string& limit) {
    if (more == 0 || figures[limit] == 0 || figures[present] + more <= figures[limit]) return;
    excesses.push_back(fmt::format("{} more {} beside its {}, and {} is {}", more, what,
                                   figures[present], limit, figures[limit]));
  };
  compare("databases", missing.databases.size(), "databases", "max_database_num_to_throw");
  compare("tables", missing.tables.size() + missing.plans.size(), "AttachedTable",
          "max_table_num_to_throw");
  compare("replicated tables", missing.stores.size(), "AttachedReplicatedTable",
          "max_replicated_table_num_to_throw");
  compare("views", missing.views.size(), "AttachedView", "max_view_num_to_throw");
  if (excesses.empty()) return;
  fail(Fault::kConfig,
       "ClickHouse at {} would need {}; copy fewer tables, gather those of many sources in "
       "[unified] tables, or have the limit raised",
       cluster.entry().address(), join(excesses, "; and "));
}

bool passes_keeper(Cluster& cluster, const TableName& name) {
  const Replication replication = cluster.placement(name.space).replication;
  return replication == Replication::kDatabase || replication == Replication::kCloud ||
         !cluster.nodes().front().on_cluster.empty();
}

void require_keeper_takes(const TableName& view, std::size_t bytes) {
  if (bytes <= kLongestInKeeper) return;
  fail(Fault::kConfig,
       "{}: with all its members, this view's definition takes about {} kB, and ClickHouse Keeper "
       "holds {} kB; give it kind = \"table\", or divide the members among several views",
       view.text(), bytes / 1000, kLongestInKeeper / 1000);
}

}  // namespace walferry::clickhouse
