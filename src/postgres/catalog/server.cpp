#include "postgres/catalog/server.h"

#include <fmt/format.h>

#include <algorithm>
#include <thread>

#include "base/error.h"
#include "base/timing.h"
#include "postgres/catalog/snapshot.h"
#include "postgres/client/sql.h"

namespace walferry::postgres {
namespace {

// The first half of our advisory locks' keys: "WALF".
constexpr int kLockClass = 0x57414C46;
constexpr int kLockBits = 28;

constexpr const char* kLogEnd =
    "CASE WHEN pg_is_in_recovery() THEN pg_last_wal_replay_lsn() "
    "ELSE pg_current_wal_insert_lsn() END";
// A standby lists no running transactions, so there the oldest has to tell.
constexpr const char* kTransactionsEnded = R"((
  SELECT '0/0'::pg_lsn + (pg_snapshot_xmax(now)::text::int8 + pg_snapshot_xmin(now)::text::int8
    - (SELECT count(*) FROM pg_snapshot_xip(now)))::numeric FROM pg_current_snapshot() now))";

Lsn log_flushed(Connection& connection) {
  return connection.query(fmt::format("SELECT {}", kLogFlushed)).front().lsn(0);
}

// For a role that may not emit messages. A transaction that only takes a number moves the log too,
// but its commit is flushed in the server's own time.
Lsn commit_nothing(Connection& connection) {
  const Lsn before =
      connection.query(fmt::format("SELECT {}, pg_current_xact_id()", kLogEnd)).front().lsn(0);
  for (const auto deadline = Clock::now() + connection.endpoint().timeout; Clock::now() < deadline;
       std::this_thread::sleep_for(std::chrono::milliseconds(20))) {
    if (const Lsn flushed = log_flushed(connection); flushed > before) return flushed;
  }
  fail(Fault::kTransient, "PostgreSQL does not flush its log past {}", format_lsn(before));
}

// Moves the log and flushes it, and gives a position past all that was in it before. What the
// function returns is of no use: on some managed servers it is far ahead of the log.
Lsn commit_marker(Connection& connection) {
  try {
    // Others' writes can leave the flush position within a record, where no stream ever stands.
    const Result end = connection.query(
        fmt::format("SELECT {} FROM pg_logical_emit_message(true, 'walferry', '')", kLogEnd));
    return std::min(end.front().lsn(0), log_flushed(connection));
  } catch (const Refused& refused) {
    if (refused.code() != sqlstate::kInsufficientPrivilege) throw;
    return commit_nothing(connection);
  }
}

}  // namespace

ServerInfo read_server_info(Connection& connection) {
  const Result result = connection.query(
      "SELECT current_user, current_database(), current_setting('wal_level'), pg_is_in_recovery(),"
      "  has_database_privilege(current_database(), 'CREATE'),"
      "  current_setting('max_replication_slots')::int"
      "    - (SELECT count(*) FROM pg_replication_slots), slot_name, active,"
      "  current_setting('effective_wal_level', true) "
      "FROM (SELECT) one LEFT JOIN pg_replication_slots"
      "  ON database = current_database() AND starts_with(slot_name, 'walferry_')");
  const Row& row = result.front();
  ServerInfo info{row.text(0), row.text(1), row.text(2),
                  row.flag(3), row.flag(4), static_cast<int>(row.integer(5))};
  const bool level_can_rise = row.cell(8) && info.wal_level == "replica" && !info.standby;
  info.can_decode = info.wal_level == "logical" || row.text(8) == "logical" || level_can_rise;
  info.provider = read_provider(connection);
  for (const Row& slot : result) {
    if (slot.cell(6)) info.slots.emplace(slot.text(6), slot.flag(7));
  }
  return info;
}

std::string system_identifier(Connection& connection) {
  try {
    return connection.query("SELECT system_identifier FROM pg_control_system()").front().text(0);
  } catch (const Error&) {
    if (connection.broken()) throw;
    return "";
  }
}

std::vector<Oid> relations_with_column(Connection& connection, const std::string& name) {
  std::vector<Oid> relations;
  try {
    for (const Row& row : connection.query(
             "SELECT attrelid FROM pg_attribute WHERE attname::text = $1 AND attnum > 0", {name})) {
      relations.push_back(row.oid(0));
    }
  } catch (const Error&) {
    // The database's encoding cannot hold the name, so no column has it.
    if (connection.broken()) throw;
  }
  return relations;
}

Moment present_moment(Connection& connection) {
  return connection.query("SELECT (extract(epoch FROM clock_timestamp()) * 1000000)::int8")
      .front()
      .integer(0);
}

const char* log_end_sql(const Connection& connection) {
  return connection.endpoint().uses_log ? kLogEnd : kTransactionsEnded;
}

const char* log_durable_sql(const Connection& connection) {
  if (!connection.endpoint().uses_log) return kTransactionsEnded;
  return connection.log_is_remote()
             ? "CASE WHEN pg_is_in_recovery() THEN pg_last_wal_replay_lsn() ELSE '0/0' END"
             : kLogFlushed;
}

Lsn log_end(Connection& connection) {
  return connection.query(fmt::format("SELECT {}", log_end_sql(connection))).front().lsn(0);
}

Lsn durable_position(Connection& connection, Lsn above) {
  if (!connection.endpoint().uses_log) {
    return std::max(above + 1, kClockPositions + static_cast<Lsn>(present_moment(connection)));
  }
  const Result result = connection.query(
      fmt::format("SELECT {}, {}, pg_is_in_recovery()", kLogEnd, log_durable_sql(connection)));
  const Row& row = result.front();
  const Lsn flushed = row.lsn(1);
  if (row.flag(2) || (flushed == row.lsn(0) && flushed > above)) return flushed;
  return commit_marker(connection);
}

Lsn make_durable(Connection& connection, Lsn position) {
  return std::min(position, commit_marker(connection));
}

bool are_visible(Connection& connection, std::span<const Xid> xids) {
  const Snapshot snapshot = read_snapshot(connection);
  return std::ranges::all_of(xids, [&](Xid xid) { return snapshot.sees(xid); });
}

std::vector<Xid> rolled_back_among(Connection& connection, std::span<const Xid> xids) {
  // Each is widened to the 64-bit number that is nearest to the present one.
  const Result result = connection.query(R"(
    SELECT x FROM unnest($1::int8[]) x,
      CAST(pg_snapshot_xmax(pg_current_snapshot())::text AS int8) present
    WHERE pg_xact_status((present + ((x - present + 2147483648) & 4294967295) - 2147483648)
                         ::text::xid8) = 'aborted')",
                                         {fmt::format("{{{}}}", fmt::join(xids, ","))});
  std::vector<Xid> found;
  for (const Row& row : result) found.push_back(static_cast<Xid>(row.integer(0)));
  return found;
}

Writers open_writers(Connection& connection) {
  // Locks are released only after the commit is visible. Vacuum and index builds take weaker
  // ones, and write no rows.
  const Result result = connection.query(R"(
    WITH locks AS MATERIALIZED (SELECT * FROM pg_locks WHERE granted)
    SELECT t.relation, t.virtualtransaction, x.transactionid
    FROM locks t
    LEFT JOIN locks x ON x.virtualtransaction = t.virtualtransaction
      AND x.locktype = 'transactionid' AND x.mode = 'ExclusiveLock'
    WHERE t.locktype = 'relation' AND t.mode IN ('RowExclusiveLock', 'AccessExclusiveLock')
      AND t.database = (SELECT oid FROM pg_database WHERE datname = current_database()))");
  Writers writers;
  for (const Row& row : result) {
    writers[row.oid(0)].insert(row.text(1));
    if (row.cell(2)) writers[row.oid(0)].insert(row.text(2));
  }
  return writers;
}

TransactionSpan open_transactions(Connection& connection) {
  // A snapshot stops at the last transaction that has ended. Its age counts the later ones.
  const Result result = connection.query(
      "SELECT pg_snapshot_xmin(s), pg_snapshot_xmax(s), age(pg_snapshot_xmax(s)::xid) "
      "FROM pg_current_snapshot() s");
  const Row& row = result.front();
  return {row.integer(0), row.integer(1) + row.integer(2)};
}

bool would_be_synchronous(Connection& connection) {
  constexpr const char* kQuery = R"sql(
    SELECT FROM regexp_matches(current_setting('synchronous_standby_names'),
                               '"([^"]*)"|([^\s,()"]+)', 'g') word
    WHERE lower(coalesce(word[1], word[2])) IN ('*', lower(current_setting('application_name'))))sql";
  return !connection.query(kQuery).empty();
}

bool try_lock(Connection& connection, const std::string& name) {
  const std::string key = lock_key_sql(name, kLockBits);
  const std::string sql = fmt::format("SELECT pg_try_advisory_lock({}, {})", kLockClass, key);
  return connection.query(sql).front().flag(0);
}

bool holds_lock(Connection& connection, int pid, const std::string& name) {
  const std::string sql = fmt::format(
      "SELECT FROM pg_locks WHERE locktype = 'advisory' AND granted"
      " AND pid = {} AND classid = {} AND objid::int8 = {}",
      pid, kLockClass, lock_key_sql(name, kLockBits));
  return !connection.query(sql).empty();
}

}  // namespace walferry::postgres
