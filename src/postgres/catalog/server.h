#pragma once

#include <map>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "model/history.h"
#include "postgres/catalog/provider.h"
#include "postgres/client/connection.h"

// Questions about a server as a whole.
namespace walferry::postgres {

struct ServerInfo {
  std::string user;
  std::string database;
  std::string wal_level;
  bool standby = false;
  bool may_create_publication = false;
  int free_slots = 0;
  // Whether a logical slot can be made. From PostgreSQL 19 that raises the level by itself.
  bool can_decode = false;
  Provider provider = Provider::kNone;
  // Any walferry's slots in this database, and whether each is being read.
  std::map<std::string, bool> slots;
};

[[nodiscard]] ServerInfo read_server_info(Connection& connection);

// An oid means one table only within the cluster of this identifier. Empty if the role may not ask.
[[nodiscard]] std::string system_identifier(Connection& connection);

[[nodiscard]] std::vector<Oid> relations_with_column(Connection& connection,
                                                     const std::string& name);

// SQL for how far the log is on disk, and can be decoded.
constexpr const char* kLogFlushed =
    "CASE WHEN pg_is_in_recovery() THEN pg_last_wal_replay_lsn() "
    "ELSE pg_current_wal_flush_lsn() END";

// SQL for the end of the log, flushed or not; on a standby, for what it has replayed. Where the
// endpoint uses no log, it is a number that rises whenever a transaction ends.
[[nodiscard]] const char* log_end_sql(const Connection& connection);
// SQL for how much of that is known to outlast a crash.
[[nodiscard]] const char* log_durable_sql(const Connection& connection);

[[nodiscard]] Lsn log_end(Connection& connection);
// By the clock that stamps its commits.
[[nodiscard]] Moment present_moment(Connection& connection);
// A position past every commit so far, and never past the flushed log, so no crash can take it
// back. On a primary it is also above `above`, an earlier `log_end`. Where the log must move or be
// flushed for that, commits an empty logical message. With no log, see kClockPositions.
[[nodiscard]] Lsn durable_position(Connection& connection, Lsn above = 0);
// Sees to it that no crash erases a commit below `position`. An asynchronous commit is visible
// before it is on disk, so rows that were read must wait for this before they are stored. Returns
// `position`, or less if the flushed log does not reach that far even then.
[[nodiscard]] Lsn make_durable(Connection& connection, Lsn position);

// Whether new snapshots see all of these committed transactions. The stream can be first: a
// commit is in the log before it is visible, and may wait for a synchronous standby in between.
[[nodiscard]] bool are_visible(Connection& connection, std::span<const Xid> xids);

[[nodiscard]] std::vector<Xid> rolled_back_among(Connection& connection, std::span<const Xid> xids);

// For each table, the open transactions that may have written to it. One transaction may go by
// several names, since being prepared changes one of them.
using Writers = std::map<Oid, std::set<std::string>>;
[[nodiscard]] Writers open_writers(Connection& connection);

// For a standby, which cannot see the primary's locks. Every transaction below `oldest_open` has
// ended, and none from `next` on has begun.
struct TransactionSpan {
  std::int64_t oldest_open = 0;
  std::int64_t next = 0;
};
[[nodiscard]] TransactionSpan open_transactions(Connection& connection);

// Whether synchronous_standby_names would have commits wait for this program's confirmations.
[[nodiscard]] bool would_be_synchronous(Connection& connection);
constexpr const char* kSynchronousProblem =
    "synchronous_standby_names matches walferry, so the application's commits would wait for the "
    "destination; list the real standbys there by name, in place of *";

// Takes the lock that makes this the one active process for `name`, until the connection ends.
[[nodiscard]] bool try_lock(Connection& connection, const std::string& name);
[[nodiscard]] bool holds_lock(Connection& connection, int pid, const std::string& name);

}  // namespace walferry::postgres
