#include "clickhouse/client/access.h"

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

}  // namespace

void check_access(Cluster& cluster, const DestinationConfig& config, const std::string& database,
                  bool history) {
  Server& server = cluster.entry();
  const Row login = server.select("SELECT currentUser(), toString(getSetting('readonly'))").at(0);
  if (login.at(1) != "0") {
    fail(Fault::kConfig,
         "the ClickHouse user \"{}\" can only read; use one whose profile has readonly = 0",
         login.at(0));
  }
  const std::string engine =
      cluster.replicated() ? "ReplicatedReplacingMergeTree" : "ReplacingMergeTree";
  std::vector<Need> needs = {
      need_in(database, {"SELECT", "INSERT", "ALTER COLUMN", "ALTER DELETE", "CREATE TABLE",
                         "CREATE VIEW", "DROP TABLE", "DROP VIEW"}),
      need_in(config.state_database, {"SELECT", "INSERT", "CREATE TABLE"}),
      Need{{"TABLE ENGINE"}, engine}, Need{{"SELECT"}, "system.mutations"},
      Need{{"SELECT"}, "system.parts"}};
  if (config.fresh) {
    needs.front().privileges.emplace_back("ALTER MODIFY COMMENT");
    needs.push_back({{"TABLE ENGINE"}, "Memory"});
  }
  if (history) {
    needs[0].privileges.emplace_back("ALTER UPDATE");
    needs[1].privileges.emplace_back("TRUNCATE");
    needs.push_back({{"TABLE ENGINE"}, "MergeTree"});
    needs.push_back({{"TABLE ENGINE"}, "Join"});
  }
  const auto grants = each_of(lacking(server, std::move(needs)), [&](const Need& need) {
    return fmt::format("GRANT {} TO {};", need.text(), identifier(login.at(0)));
  });
  if (grants.empty()) return;
  fail(Fault::kConfig, "the ClickHouse user lacks privileges; run {}", join(grants, " "));
}

}  // namespace walferry::clickhouse
