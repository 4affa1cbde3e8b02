#include "check/server_checks.h"

#include <functional>

#include "postgres/client/sql.h"

namespace walferry::check {
namespace {

using Severity = Finding::Severity;

// Amazon RDS grants replication through a role. A physical sender has no database.
constexpr const char* kFacts = R"(
  SELECT pg_postmaster_start_time() || ' ' || current_setting('port'),
    rolsuper OR rolreplication OR coalesce(pg_has_role(to_regrole('rds_replication'), 'MEMBER'), false),
    current_setting('max_wal_senders')::int - (SELECT count(*) FROM pg_stat_replication),
    current_setting('max_slot_wal_keep_size') = '-1',
    EXISTS (SELECT FROM pg_stat_replication JOIN pg_stat_activity a USING (pid) WHERE a.datid IS NULL)
      OR EXISTS (SELECT FROM pg_replication_slots WHERE slot_type = 'physical'),
    current_setting('hot_standby_feedback')::bool,
    current_setting('synchronized_standby_slots', true)
  FROM pg_roles WHERE rolname = current_user)";

// Takes a finding's severity and text.
using AddFinding = std::function<void(Severity, std::string)>;

// The preflight has tried the role and counted one slot, unless wal_level stopped it.
void check_room(const postgres::ServerInfo& server, const ServerFacts& facts, Needs needs,
                const AddFinding& add) {
  const bool tried = server.wal_level == "logical";
  if (!tried && !facts.may_replicate) {
    add(Severity::kFatal, fmt::format("the role may not replicate; run ALTER ROLE {} REPLICATION",
                                      postgres::quote_name(server.user)));
  }
  if (needs.slots > server.free_slots && (!tried || server.free_slots > 0)) {
    add(Severity::kFatal,
        fmt::format("the server has {} free replication slots and needs {}; drop one that is "
                    "unused, or raise max_replication_slots and restart PostgreSQL",
                    server.free_slots, needs.slots));
  }
  if (needs.senders > facts.free_senders) {
    add(Severity::kFatal,
        fmt::format("the server has {} free WAL senders and needs {}; raise max_wal_senders and "
                    "restart PostgreSQL",
                    facts.free_senders, needs.senders));
  }
}

void check_failover(const ServerFacts& facts, const AddFinding& add) {
  if (facts.version < 170000) {
    add(Severity::kNotice,
        "before PostgreSQL 17 a slot does not survive a failover, so every table must then be "
        "loaded again; set on_gap = \"reload\" for that to happen by itself");
    return;
  }
  if (facts.synchronized_standby_slots.empty()) {
    add(Severity::kNotice,
        "synchronized_standby_slots is empty, so the copy can get ahead of a standby and need a "
        "reload after a failover; on the primary, run ALTER SYSTEM SET "
        "synchronized_standby_slots = '<the standbys' physical slots>'; SELECT "
        "pg_reload_conf();");
  }
  add(Severity::kNotice,
      "the slot survives a failover only to a standby that has sync_replication_slots = on, "
      "hot_standby_feedback = on, a primary_slot_name, and dbname in its primary_conninfo; "
      "check these on each standby");
}

}  // namespace

ServerFacts read_server_facts(postgres::Connection& source) {
  const postgres::Result result = source.query(kFacts);
  const postgres::Row& row = result.front();
  return {row.text(0), source.server_version(),
          row.flag(1), static_cast<int>(row.integer(2)),
          row.flag(3), row.flag(4),
          row.flag(5), row.text(6)};
}

std::vector<Finding> check_server(const SourceSetup& setup, const postgres::ServerInfo& server,
                                  const ServerFacts& facts, Needs needs) {
  std::vector<Finding> findings;
  const AddFinding add = [&](Severity severity, std::string text) {
    findings.push_back({severity, Fault::kConfig, setup.source.name, std::move(text)});
  };
  check_room(server, facts, needs, add);
  if (facts.unlimited_wal) {
    add(Severity::kNotice,
        "max_slot_wal_keep_size is unlimited, so the slot can fill the server's disk while "
        "walferry is down; with a size that the disk can spare, run ALTER SYSTEM SET "
        "max_slot_wal_keep_size = '50GB'; SELECT pg_reload_conf();");
  }
  if (server.standby && facts.version >= 160000 && !facts.standby_feedback) {
    add(Severity::kNotice,
        "the source is a standby without hot_standby_feedback, so the primary's vacuum can "
        "invalidate the slot; run ALTER SYSTEM SET hot_standby_feedback = on; SELECT "
        "pg_reload_conf();");
  }
  if (!server.standby && (facts.has_standbys || postgres::names_several_hosts(setup.source.url))) {
    check_failover(facts, add);
  }
  return findings;
}

}  // namespace walferry::check
