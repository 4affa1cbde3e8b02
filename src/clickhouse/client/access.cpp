#include "clickhouse/client/access.h"

#include <algorithm>
#include <optional>
#include <vector>

#include "base/each_of.h"
#include "clickhouse/client/errors.h"
#include "clickhouse/client/sql.h"
#include "clickhouse/ddl/catalog.h"

namespace walferry::clickhouse {
namespace {

constexpr const char* kCreateDatabase = "CREATE DATABASE";

struct Need {
  std::vector<std::string> privileges;
  std::string on;
  // The database that `on` stands for, if it does.
  std::string database = {};

  [[nodiscard]] std::string text() const { return join(privileges) + " ON " + on; }
};

// None from a server that is too old to be asked.
std::optional<bool> granted(Server& server, const std::string& privileges) {
  try {
    return server.affirms("CHECK GRANT " + privileges);
  } catch (const ServerError& error) {
    if (error.code() != kSyntaxError) throw;
    return std::nullopt;
  }
}

Need need_in(const std::string& database, std::vector<std::string> privileges) {
  privileges.emplace_back(kCreateDatabase);
  return {std::move(privileges), identifier(database) + ".*", database};
}

std::vector<Need> lacking(Server& server, std::vector<Need> needs) {
  if (granted(server, join(each_of(needs, &Need::text))).value_or(false)) return {};
  for (Need& need : needs) {
    if (!need.database.empty() && has_database(server, need.database)) {
      std::erase(need.privileges, kCreateDatabase);
    }
    std::erase_if(need.privileges, [&](const std::string& one) {
      return granted(server, one + " ON " + need.on).value_or(true);
    });
  }
  std::erase_if(needs, [](const Need& need) { return need.privileges.empty(); });
  return needs;
}

// What it takes to reach the other servers, and to keep the database's tables on all of them.
void add_needs_of_place(const Cluster& cluster, const Placement& placement, Need& in_database,
                        std::vector<Need>& others) {
  const auto add = [&](const char* privilege, const char* on) {
    Need need{{privilege}, on};
    if (std::ranges::count(others, need.text(), &Need::text) == 0)
      others.push_back(std::move(need));
  };
  const bool cloud = placement.replication == Replication::kCloud;
  add("TABLE ENGINE",
      placement.replicated() && !cloud ? "ReplicatedReplacingMergeTree" : "ReplacingMergeTree");
  if (placement.replicated()) in_database.privileges.emplace_back("SYSTEM SYNC REPLICA");
  if (cluster.sharded()) add("TABLE ENGINE", "Distributed");
  if (cloud) {
    add("SELECT", "system.server_settings");
    add("SELECT", "system.metrics");
  }
  if (placement.cluster.empty()) return;
  add("REMOTE", "*.*");
  if (cluster.nodes().size() == 1) add("CLUSTER", "*.*");
}

std::vector<Need> needs_of(Cluster& cluster, const DestinationConfig& config,
                           const TableSpec& spec) {
  const std::string& database = spec.name.space;
  const bool history = spec.history != 0;
  // The later ones claim a table, widen a unified one, and carry the user's additions over a swap.
  Need data = need_in(database, {"SELECT", "INSERT", "ALTER COLUMN", "ALTER DELETE",
                                 "ALTER SETTINGS", "ALTER MODIFY COMMENT", "ALTER ADD CONSTRAINT",
                                 "ALTER ADD INDEX", "ALTER ADD PROJECTION", "ALTER TTL",
                                 "CREATE TABLE", "CREATE VIEW", "DROP TABLE", "DROP VIEW"});
  Need state = need_in(config.state_database, {"SELECT", "INSERT", "CREATE TABLE"});
  std::vector<Need> needs = {{{"SELECT"}, "system.mutations"}, {{"SELECT"}, "system.parts"}};
  add_needs_of_place(cluster, cluster.placement(database), data, needs);
  add_needs_of_place(cluster, cluster.placement(config.state_database), state, needs);
  if (config.fresh) needs.push_back({{"TABLE ENGINE"}, "Memory"});
  // A table of its own is reloaded instead, if it may not be updated.
  if (history || spec.record_source) data.privileges.emplace_back("ALTER UPDATE");
  if (history) {
    state.privileges.emplace_back("TRUNCATE");
    needs.push_back({{"TABLE ENGINE"}, "MergeTree"});
    needs.push_back({{"TABLE ENGINE"}, "Join"});
  }
  needs.insert(needs.begin(), {std::move(data), std::move(state)});
  return needs;
}

void check_profile(Cluster& cluster, const DestinationConfig& config, const TableSpec& spec,
                   const std::string& user) {
  const std::string& database = spec.name.space;
  const std::string& quorum = config.clickhouse.insert_quorum;
  const Replication replication = cluster.placement(database).replication;
  std::vector<Scope> scopes = {Scope::kEverywhere};
  if (cluster.sharded()) scopes.push_back(Scope::kShards);
  if (spec.history != 0 || config.fresh) scopes.push_back(Scope::kOrderedReads);
  if (replication != Replication::kNone) {
    scopes.push_back(replication == Replication::kCloud ? Scope::kCloud : Scope::kReplicas);
  }
  std::vector<std::string> forbidden;
  for (const Scope scope : scopes) {
    std::ranges::move(cluster.entry().facts().settings.forbidden(scope),
                      std::back_inserter(forbidden));
  }
  if (quorum != "auto" && cluster.placement(database).has_replicated_engines() &&
      !cluster.entry().facts().settings.allows("insert_quorum", quorum)) {
    forbidden.push_back("insert_quorum = " + quorum);
  }
  if (forbidden.empty()) return;
  fail(Fault::kConfig,
       "the profile of the ClickHouse user \"{}\" forbids {}, without which rows could be lost or "
       "misread; lift that constraint",
       user, join(forbidden));
}

}  // namespace

void check_access(Cluster& cluster, const DestinationConfig& config, const TableSpec& spec) {
  Server& server = cluster.entry();
  const Row login = server.select("SELECT currentUser(), toString(getSetting('readonly'))").at(0);
  if (login.at(1) != "0") {
    fail(Fault::kConfig,
         "the ClickHouse user \"{}\" can only read; use one whose profile has readonly = 0",
         login.at(0));
  }
  check_profile(cluster, config, spec, login.at(0));
  const auto needs = needs_of(cluster, config, spec);
  const auto grants = each_of(lacking(server, needs), [&](const Need& need) {
    return fmt::format("GRANT {} TO {};", need.text(), identifier(login.at(0)));
  });
  if (grants.empty()) return;
  fail(Fault::kConfig, "the ClickHouse user lacks privileges; run {}", join(grants, " "));
}

}  // namespace walferry::clickhouse
