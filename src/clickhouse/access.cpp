#include "clickhouse/access.h"

#include <vector>

#include "clickhouse/catalog.h"
#include "clickhouse/errors.h"
#include "clickhouse/sql.h"

namespace walferry::clickhouse {
namespace {

struct Need {
  std::vector<std::string> privileges;
  std::string on;
};

bool granted(Server& server, const std::string& privileges, const std::string& on) {
  std::string answer;
  try {
    server.stream(fmt::format("CHECK GRANT {} ON {}", privileges, on),
                  [&](std::string_view piece) { answer += piece; });
  } catch (const ServerError& error) {
    if (error.code() != kSyntaxError) throw;
  }
  return !answer.starts_with('0');
}

Need need_in(Server& server, const std::string& database, std::vector<std::string> privileges) {
  if (!has_database(server, database)) privileges.emplace_back("CREATE DATABASE");
  return {std::move(privileges), identifier(database) + ".*"};
}

}  // namespace

void Access::check(const std::string& database) {
  if (const std::scoped_lock lock(mutex_); passed_.contains(database)) return;
  Server& server = cluster_->entry();
  const Row login = server.select("SELECT currentUser(), toString(getSetting('readonly'))").at(0);
  if (login.at(1) != "0") {
    fail(Fault::kConfig,
         "the ClickHouse user \"{}\" can only read; use one whose profile has readonly = 0",
         login.at(0));
  }
  const std::string engine =
      cluster_->replicated() ? "ReplicatedReplacingMergeTree" : "ReplacingMergeTree";
  std::vector<std::string> grants;
  std::vector<Need> needs = {need_in(server, database,
                                     {"SELECT", "INSERT", "ALTER COLUMN", "ALTER DELETE",
                                      "CREATE TABLE", "CREATE VIEW", "DROP TABLE", "DROP VIEW"}),
                             need_in(server, state_database_, {"SELECT", "INSERT", "CREATE TABLE"}),
                             Need{{"TABLE ENGINE"}, engine}, Need{{"SELECT"}, "system.mutations"},
                             Need{{"SELECT"}, "system.parts"}};
  if (fresh_) {
    needs.front().privileges.emplace_back("ALTER MODIFY COMMENT");
    needs.push_back({{"TABLE ENGINE"}, "Memory"});
  }
  for (Need& need : needs) {
    if (granted(server, join(need.privileges), need.on)) continue;
    std::erase_if(need.privileges,
                  [&](const std::string& one) { return granted(server, one, need.on); });
    grants.push_back(fmt::format("GRANT {} ON {} TO {};", join(need.privileges), need.on,
                                 identifier(login.at(0))));
  }
  if (!grants.empty()) {
    fail(Fault::kConfig, "the ClickHouse user lacks privileges; run {}", join(grants, " "));
  }
  const std::scoped_lock lock(mutex_);
  passed_.insert(database);
}

}  // namespace walferry::clickhouse
