#include "postgres/catalog/publication.h"

#include <fmt/core.h>

#include <algorithm>
#include <thread>

#include "base/timing.h"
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

// Whether an index is the replica identity of the table `c`.
constexpr const char* kIsIdentity = R"(
  indrelid = c.oid AND indisvalid AND indimmediate
  AND CASE c.relreplident WHEN 'd' THEN indisprimary WHEN 'i' THEN indisreplident END)";

constexpr const char* kWithoutIdentity = R"(
  WITH RECURSIVE tree(root, member) AS (
    SELECT prrelid, prrelid FROM pg_publication_rel WHERE prpubid = (
      SELECT oid FROM pg_publication
      WHERE pubname = $1 AND (pubupdate OR pubdelete) AND NOT puballtables)
    UNION ALL
    SELECT root, c.oid FROM tree JOIN pg_inherits ON inhparent = member
    JOIN pg_class c ON c.oid = inhrelid AND c.relispartition)
  SELECT DISTINCT n.nspname, r.relname
  FROM tree JOIN pg_class r ON r.oid = root JOIN pg_namespace n ON n.oid = r.relnamespace
  JOIN pg_class c ON c.oid = member
  WHERE c.relkind = 'r' AND c.relreplident <> 'f' AND NOT EXISTS (SELECT FROM pg_index WHERE {}))";

// A partition goes by the filter and the column list of its topmost published ancestor if it is
// published under that one's name. A filter's columns are read from its tree, since printing it
// would lock the table. The gaps are for what PostgreSQL 15 added.
constexpr const char* kHazards = R"(
  WITH RECURSIVE p AS (
    SELECT oid, puballtables, pubviaroot, to_jsonb(p)->>'pubgencols' AS generated
    FROM pg_publication p WHERE pubname = $1 AND (pubupdate OR pubdelete)),
  listed AS (
    SELECT prrelid, to_jsonb(r)->>'prexcept' = 'true' AS excepted, {entry}
    FROM pg_publication_rel r JOIN p ON p.oid = prpubid),
  tree(root, member, depth) AS (
    SELECT c.oid, c.oid, 0 FROM p, pg_class c
    WHERE relkind IN ('r', 'p') AND relpersistence = 'p' AND c.oid >= 16384
      AND (puballtables OR c.oid IN (SELECT prrelid FROM listed) OR {by_schema})
    UNION ALL
    SELECT root, c.oid, depth + 1 FROM tree JOIN pg_inherits ON inhparent = member
    JOIN pg_class c ON c.oid = inhrelid AND c.relispartition),
  leaves AS (
    SELECT DISTINCT ON (member) root, member, generated FROM tree, p
    WHERE member NOT IN (SELECT member FROM tree JOIN listed ON prrelid = root WHERE excepted)
    ORDER BY member, CASE WHEN pubviaroot THEN -depth ELSE depth END)
  SELECT n.nspname, c.relname, c.relreplident = 'f', root <> member,
    bool_or(in_identity), bool_or(columns IS NOT NULL),
    string_agg(a.attname, ', ' ORDER BY a.attnum) FILTER (
      WHERE NOT in_identity AND strpos(filter, ':varattno ' || a.attnum || ' ') > 0),
    string_agg(a.attname, ', ' ORDER BY a.attnum) FILTER (
      WHERE in_identity AND a.attnum <> ALL (columns)),
    string_agg(a.attname, ', ' ORDER BY a.attnum) FILTER (
      WHERE in_identity AND columns IS NULL AND a.attgenerated <> ''
        AND a.attgenerated::text <> generated)
  FROM leaves JOIN pg_class c ON c.oid = member AND c.relkind = 'r'
  JOIN pg_namespace n ON n.oid = c.relnamespace
  LEFT JOIN listed ON prrelid = root
  JOIN pg_attribute a ON a.attrelid = root AND a.attnum > 0 AND NOT a.attisdropped,
  LATERAL (SELECT c.relreplident = 'f' OR EXISTS (
    SELECT FROM pg_index JOIN pg_attribute own ON own.attrelid = indrelid AND own.attname = a.attname
    WHERE own.attnum = ANY ((indkey::int2[])[0:indnkeyatts - 1]) AND {is_identity})) i(in_identity)
  GROUP BY 1, 2, 3, 4 ORDER BY 1, 2)";

// The cause and the fix for a row of kHazards, or nothing.
std::string hazard_in(const Row& row, const std::string& publication) {
  const std::string table = quote_name(TableName{row.text(0), row.text(1)});
  const bool full = row.flag(2);
  const std::string its = row.flag(3) ? "its parent's" : "its";
  if (!row.flag(4)) {
    return fmt::format(
        "it has no replica identity; give it a primary key, run ALTER TABLE {} REPLICA IDENTITY "
        "FULL, or take it out of the publication",
        table);
  }
  if (row.cell(6)) {
    return fmt::format(
        "{} row filter uses {}, outside the replica identity; remove the filter, add that to a "
        "unique index for REPLICA IDENTITY USING INDEX{}",
        its, row.text(6),
        row.flag(5) ? "" : fmt::format(", or run ALTER TABLE {} REPLICA IDENTITY FULL", table));
  }
  if (full && row.flag(5)) {
    return fmt::format(
        "{} column list cannot go with REPLICA IDENTITY FULL; publish it with no list and use "
        "exclude_columns, or run ALTER TABLE {} REPLICA IDENTITY DEFAULT if it has a primary key",
        its, table);
  }
  if (row.cell(7)) {
    return fmt::format("{} column list lacks {}, of the replica identity; add that to the list",
                       its, row.text(7));
  }
  if (row.cell(8)) {
    return fmt::format(
        "its replica identity has the generated column {}, which is not published; choose another "
        "identity, or for a stored column run ALTER PUBLICATION {} SET "
        "(publish_generated_columns = stored)",
        row.text(8), quote_name(publication));
  }
  return "";
}

}  // namespace

std::string create_publication_sql(const std::string& name, int server_version,
                                   const std::vector<TableName>& tables) {
  return fmt::format("CREATE PUBLICATION {} WITH (publish_via_partition_root = true{}){}",
                     quote_name(name),
                     server_version >= 180000 ? ", publish_generated_columns = stored" : "",
                     tables.empty() ? "" : "; " + publish_sql(name, tables));
}

std::string create_insert_publication_sql(const std::string& name, bool generated_columns) {
  return fmt::format(
      "CREATE PUBLICATION {} WITH (publish = 'insert, truncate', publish_via_partition_root = "
      "true{})",
      quote_name(name), generated_columns ? ", publish_generated_columns = stored" : "");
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

std::vector<TableName> published_without_identity(Connection& connection,
                                                  const std::string& publication) {
  std::vector<TableName> tables;
  for (const Row& row :
       connection.query(fmt::format(kWithoutIdentity, kIsIdentity), {publication})) {
    tables.push_back({row.text(0), row.text(1)});
  }
  return tables;
}

Oid decodable_publication(Connection& connection, const std::string& publication,
                          const std::string& slot) {
  const Result result = connection.query(
      "SELECT p.oid FROM pg_publication p, pg_replication_slots s "
      "WHERE pubname = $1 AND slot_name = $2 AND age(p.xmin) > age(s.catalog_xmin)",
      {publication, slot});
  return result.empty() ? 0 : result.front().oid(0);
}

std::vector<std::string> write_hazards(Connection& connection, const std::string& publication) {
  const bool since_15 = connection.server_version() >= 150000;
  const std::string sql = fmt::format(
      kHazards,
      fmt::arg("entry", since_15 ? "prqual::text AS filter, prattrs::int2[] AS columns"
                                 : "NULL::text AS filter, NULL::int2[] AS columns"),
      fmt::arg("by_schema", since_15 ? "relnamespace IN (SELECT pnnspid FROM "
                                       "pg_publication_namespace JOIN p ON p.oid = pnpubid)"
                                     : "false"),
      fmt::arg("is_identity", kIsIdentity));
  std::vector<std::string> hazards;
  for (const Row& row : connection.query(sql, {publication})) {
    const std::string hazard = hazard_in(row, publication);
    if (hazard.empty()) continue;
    hazards.push_back(fmt::format(
        "the publication {} makes the application's updates and deletes fail in {}.{}: {}",
        publication, row.text(0), row.text(1), hazard));
  }
  return hazards;
}

}  // namespace walferry::postgres
