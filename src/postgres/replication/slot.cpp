#include "postgres/replication/slot.h"

#include <fmt/core.h>

#include <sstream>

#include "base/error.h"
#include "postgres/catalog/server.h"
#include "postgres/client/sql.h"

namespace walferry::postgres {

std::optional<Slot> read_slot(Connection& connection, const std::string& name) {
  // Through JSON, because later versions add the columns that tell of invalidation.
  const Result result = connection.query(
      fmt::format("SELECT plugin = 'pgoutput' AND database = current_database(), active,"
                  "  wal_status = 'lost' OR to_jsonb(s)->>'conflicting' = 'true'"
                  "    OR to_jsonb(s)->>'invalidation_reason' IS NOT NULL,"
                  "  restart_lsn, confirmed_flush_lsn, {}, wal_status, safe_wal_size "
                  "FROM pg_replication_slots s WHERE slot_name = {}",
                  kLogFlushed, quote_literal(name)));
  if (result.empty()) return std::nullopt;
  const Row& row = result.front();
  Slot slot{row.flag(0), row.flag(1), row.flag(2), row.lsn(3),
            row.lsn(4),  row.lsn(5),  row.text(6), std::nullopt};
  if (row.cell(7)) slot.safe_wal_size = row.integer(7);
  return slot;
}

void drop_slot(Connection& connection, const std::string& name) {
  connection.query(
      fmt::format("SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots "
                  "WHERE slot_name = {} AND database = current_database()",
                  quote_literal(name)));
}

Lsn create_slot(Connection& replication, const std::string& name,
                const Connection::Patience& patience) {
  const bool failover = replication.server_version() >= 170000 &&
                        !replication.query("SELECT pg_is_in_recovery()").front().flag(0);
  return replication
      .query_patiently(
          fmt::format("CREATE_REPLICATION_SLOT {} LOGICAL pgoutput {}", quote_name(name),
                      failover ? "(SNAPSHOT 'nothing', FAILOVER true)" : "NOEXPORT_SNAPSHOT"),
          patience)
      .front()
      .lsn(1);
}

Identity identify(Connection& replication) {
  // This comes first, so that a promotion in between cannot pass a standby's timeline off as final.
  const Result run = replication.query(
      "SELECT (extract(epoch FROM pg_postmaster_start_time() - '2000-01-01 UTC') * 1e6)::int8,"
      "  pg_is_in_recovery()");
  const Result result = replication.query("IDENTIFY_SYSTEM");
  const Row& row = result.front();
  return {row.text(0),
          static_cast<std::uint32_t>(row.integer(1)),
          row.lsn(2),
          {run.front().integer(0), run.front().flag(1)}};
}

std::optional<Lsn> recovered_up_to(Connection& connection) {
  try {
    const Lsn end = connection.query("SELECT pg_last_wal_replay_lsn()").front().lsn(0);
    return end == 0 ? std::nullopt : std::optional(end);
  } catch (const Error& error) {
    // Some managed servers, which keep their log in a way of their own, refuse the function.
    if (error.fault() != Fault::kRejected) throw;
    return std::nullopt;
  }
}

std::optional<Lsn> fork_point(Connection& replication, std::uint32_t present, std::uint32_t past) {
  if (present < past) return std::nullopt;
  std::istringstream history(
      replication.query(fmt::format("TIMELINE_HISTORY {}", present)).front().text(1));
  for (std::string line; std::getline(history, line);) {
    std::istringstream fields(line);
    std::uint32_t timeline = 0;
    std::string end;
    if (fields >> timeline >> end && timeline == past) return parse_lsn(end);
  }
  return std::nullopt;
}

}  // namespace walferry::postgres
