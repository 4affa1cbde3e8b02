#include "postgres/catalog/publication.h"

#include <fmt/core.h>

#include <algorithm>
#include <thread>

#include "base/timing.h"
#include "postgres/catalog/write_hazards.h"
#include "postgres/client/sql.h"

namespace walferry::postgres {
namespace {

using std::chrono::milliseconds;

// How long to queue for a table's lock. An autovacuum, which has no user, gives way only to one who
// has waited for deadlock_timeout. Anyone else may be waiting for us in turn, as CREATE INDEX
// CONCURRENTLY does for older transactions, and must see us leave before it looks for a deadlock.
constexpr const char* kQueueTime = R"(
  SELECT CASE WHEN EXISTS (
      SELECT FROM pg_locks JOIN pg_stat_activity USING (pid)
      WHERE relation = to_regclass($1) AND datname = current_database() AND usesysid IS NULL
        AND granted AND mode = 'ShareUpdateExclusiveLock')
    THEN setting::int + 1000 ELSE least(setting::int / 2 + 1, 500) END
  FROM pg_settings WHERE name = 'deadlock_timeout')";

// ONLY keeps out inheritance children, which may have no key. It does not keep out partitions.
std::string table_list(const std::vector<TableName>& tables) {
  std::string list;
  for (const TableName& table : tables) {
    list += (list.empty() ? "TABLE ONLY " : ", ONLY ") + quote_name(table);
  }
  return list;
}

std::string add_sql(const std::string& name, const std::vector<TableName>& tables) {
  return fmt::format("ALTER PUBLICATION {} ADD {}", quote_name(name), table_list(tables));
}

// ALTER PUBLICATION would lock the publication first and then wait for the tables, so they are
// locked beforehand. The statement ends with a semicolon.
std::string lock_sql(Connection& connection, const std::vector<TableName>& tables, bool wait) {
  const std::string lock =
      fmt::format("LOCK {} IN SHARE UPDATE EXCLUSIVE MODE", table_list(tables));
  if (!wait) return lock + " NOWAIT;";
  const Result time = connection.query(kQueueTime, {quote_name(tables.front())});
  return fmt::format("SET LOCAL lock_timeout = {}; {};", time.front().integer(0), lock);
}

// Runs `sql` and then `check` in a transaction, and tries again while a lock is taken.
void alter(Connection& connection, std::vector<TableName> tables, const std::string& sql,
           milliseconds patience, const std::function<void()>& check) {
  const bool wait = patience > milliseconds::zero() && tables.size() == 1;
  const auto deadline = Clock::now() + patience;
  while (true) {
    const auto began = Clock::now();
    try {
      const std::string lock = tables.empty() ? "" : lock_sql(connection, tables, wait);
      Transaction transaction(connection, "BEGIN");
      connection.query(fmt::format("{}{}; {}", lock, kWaitNoMore, sql));
      if (check) check();
      transaction.commit();
      return;
    } catch (const Refused& refused) {
      // LOCK takes a privilege that even a table's owner can lack.
      if (refused.code() == sqlstate::kInsufficientPrivilege && !tables.empty()) {
        tables.clear();
        continue;
      }
      if (refused.code() != sqlstate::kLockNotAvailable || Clock::now() >= deadline) throw;
    }
    std::this_thread::sleep_until(began + milliseconds(100));
  }
}

}  // namespace

std::string create_publication_sql(const std::string& name, int server_version,
                                   const std::vector<TableName>& tables) {
  return fmt::format("CREATE PUBLICATION {} WITH (publish_via_partition_root = true{}){}",
                     quote_name(name),
                     server_version >= 180000 ? ", publish_generated_columns = stored" : "",
                     tables.empty() ? "" : "; " + publish_sql(name, tables));
}

std::string publish_sql(const std::string& name, const std::vector<TableName>& tables) {
  if (tables.size() == 1) return add_sql(name, tables);
  // Statements that are sent together would otherwise be one transaction.
  std::string sql;
  for (const TableName& table : tables) {
    sql += fmt::format("{}BEGIN; {}; COMMIT", sql.empty() ? "" : "; ", add_sql(name, {table}));
  }
  return sql;
}

std::string unpublish_sql(const std::string& name, const TableName& table) {
  return fmt::format("ALTER PUBLICATION {} DROP {}", quote_name(name), table_list({table}));
}

std::string drop_publication_sql(const std::string& name) {
  return "DROP PUBLICATION IF EXISTS " + quote_name(name);
}

void publish(Connection& connection, const std::string& name, const std::vector<TableName>& tables,
             milliseconds patience) {
  // The lock may have come straight from a migration that dropped the key.
  alter(connection, tables, add_sql(name, tables), patience, [&] {
    const std::vector<TableName> keyless = published_without_identity(connection, name);
    if (std::ranges::find_first_of(tables, keyless) != tables.end()) {
      fail(Fault::kRejected, "it has just lost its replica identity, and its updates would fail");
    }
  });
}

bool unpublish(Connection& connection, const std::string& name, const TableName& table,
               milliseconds patience) {
  try {
    alter(connection, {table}, unpublish_sql(name, table), patience, {});
    return true;
  } catch (const Refused& refused) {
    if (refused.code() != sqlstate::kUndefinedObject) throw;
    return false;
  }
}

void drop_publication(Connection& connection, const std::string& name) {
  // It locks no table, but each table's entry, as DROP TABLE does too.
  alter(connection, {}, drop_publication_sql(name), std::chrono::seconds(5), {});
}

}  // namespace walferry::postgres
