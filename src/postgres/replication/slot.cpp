#include "postgres/replication/slot.h"

#include <fmt/core.h>

#include <sstream>

#include "base/error.h"
#include "base/log.h"
#include "postgres/catalog/server.h"
#include "postgres/client/sql.h"

namespace walferry::postgres {
namespace {

constexpr std::string_view kSignature = "Kept by walferry for ";

std::string in_words(const std::string& owner) {
  const std::size_t slash = owner.find('/');
  return fmt::format(R"(name "{}" with source "{}")", owner.substr(0, slash),
                     owner.substr(slash + 1));
}

}  // namespace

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

void require_no_other_owner(Connection& connection, const std::string& slot,
                            const std::string& owner) {
  const Result result =
      connection.query(fmt::format(R"(
    SELECT (SELECT obj_description(oid, 'pg_publication') FROM pg_publication WHERE pubname = {}),
      EXISTS (SELECT FROM pg_locks WHERE locktype = 'advisory' AND objsubid = 2
        AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
        AND classid::int8 = {} AND objid::int8 <> {}))",
                                   quote_literal(slot), lock_key_sql(slot), lock_key_sql(owner)));
  const std::string comment = result.front().text(0);
  if (comment.starts_with(kSignature) && comment.substr(kSignature.size()) != owner) {
    refuse_shared_slot(slot, owner, comment.substr(kSignature.size()));
  }
  if (result.front().flag(1)) refuse_shared_slot(slot, owner, "");
}

void lock_as_owner(Connection& connection, const std::string& slot, const std::string& owner) {
  connection.query(fmt::format("SELECT pg_try_advisory_lock_shared({}, {})", lock_key_sql(slot),
                               lock_key_sql(owner)));
}

void sign_publication(Connection& connection, const std::string& slot, const std::string& owner) {
  constexpr const char* kUnsigned = R"(
    SELECT FROM pg_publication WHERE pubname = $1 AND pg_has_role(pubowner, 'USAGE')
      AND obj_description(oid, 'pg_publication') IS NULL AND NOT pg_is_in_recovery())";
  if (connection.query(kUnsigned, {slot}).empty()) return;
  try {
    connection.query(fmt::format("SET LOCAL lock_timeout = '1s'; COMMENT ON PUBLICATION {} IS {}",
                                 quote_name(slot), quote_literal(std::string(kSignature) + owner)));
  } catch (const Error& error) {
    if (connection.broken()) throw;
    log::debug("cannot comment on the publication {}: {}", slot, error.what());
  }
}

void refuse_shared_slot(const std::string& slot, const std::string& owner,
                        const std::string& other) {
  fail(Fault::kConfig,
       "{} comes to the slot name {}, which {} already has; give this configuration or this source "
       "another name",
       in_words(owner), slot,
       other.empty() ? "a running walferry of another name" : in_words(other));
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
