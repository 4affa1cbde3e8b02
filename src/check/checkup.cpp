#include "check/checkup.h"

#include "status/advice.h"

#include <fmt/core.h>

#include <map>
#include <set>

#include "check/server_advice.h"
#include "check/slots.h"
#include "config/units.h"
#include "observe/json.h"
#include "observe/printable.h"
#include "plan/publication_edit.h"
#include "postgres/catalog/publication.h"
#include "postgres/client/sql.h"
#include "postgres/replication/slot.h"

namespace walferry::check {
namespace {

using observe::Json;
using observe::or_null;
using observe::printable;
using Severity = Finding::Severity;

constexpr const char* kKeyRule =
    "PostgreSQL refuses updates and deletes in a published table while it has no key, and no "
    "table can be unpublished while an index is built on it. So to replace a key, first run CREATE "
    "UNIQUE INDEX CONCURRENTLY new_key ON t (...), and then in one statement ALTER TABLE t DROP "
    "CONSTRAINT t_pkey, ADD PRIMARY KEY USING INDEX new_key";

// A missing grant is refused in the same words for each table of a database. It is said once,
// after the names of the first few.
std::vector<Finding> without_repeats(const std::vector<Finding>& findings) {
  constexpr std::size_t kNamed = 3;
  struct Group {
    std::size_t place = 0;
    std::size_t count = 0;
    std::string subjects;
  };
  std::map<std::pair<std::string, std::string>, Group> groups;
  std::vector<Finding> merged;
  for (const Finding& finding : findings) {
    const std::size_t colon = finding.text.find(": ");
    if (!finding.is_problem() || colon == std::string::npos || finding.text.find(' ') < colon) {
      merged.push_back(finding);
      continue;
    }
    const std::string cause = finding.text.substr(colon);
    Group& group = groups.try_emplace({finding.source, cause}, Group{merged.size()}).first->second;
    if (++group.count == 1) merged.push_back(finding);
    if (group.count <= kNamed) {
      group.subjects += (group.count == 1 ? "" : ", ") + finding.text.substr(0, colon);
    }
    const std::string more =
        group.count > kNamed ? fmt::format(" and {} more", group.count - kNamed) : "";
    merged[group.place].text = group.subjects + more + cause;
  }
  return merged;
}

std::vector<std::string> source_statements(const Survey& survey, bool has_slot) {
  const SourceSetup& setup = survey.setup;
  const postgres::Catalog& catalog = survey.catalog;
  std::vector<std::string> statements;
  if (setup.keeps_publication() && catalog.publication.oid == 0) {
    statements.push_back(
        postgres::create_publication_sql(setup.publication(), catalog.server_version, {}));
  }
  const std::string inserts = setup.publications().inserts;
  if (setup.keeps_publication() && catalog.inserts.oid == 0 && catalog.may_create_publication) {
    const bool generated = catalog.publication.oid == 0 ? catalog.server_version >= 180000
                                                        : catalog.publication.generated_columns;
    statements.push_back(postgres::create_insert_publication_sql(inserts, generated));
  }
  if (!has_slot) {
    const bool failover = catalog.server_version >= 170000 && !survey.server->standby;
    statements.push_back(fmt::format("SELECT pg_create_logical_replication_slot({}, 'pgoutput'{})",
                                     postgres::quote_literal(setup.slot()),
                                     failover ? ", failover => true" : ""));
  }
  if (!setup.keeps_publication()) return statements;

  for (const PublicationEdit& edit : edits_for(catalog, survey.selection)) {
    const std::string name = edit.inserts ? inserts : setup.publication();
    statements.push_back(edit.add ? postgres::publish_sql(name, {edit.table.name})
                                  : postgres::unpublish_sql(name, edit.table.name));
  }
  return statements;
}

SourcePlan summarize(const Survey& survey) {
  SourcePlan plan{.name = survey.setup.source.name, .not_copied = survey.selection.not_copied};
  std::set<TableName> tables;
  for (const auto& [key, desired] : survey.selection.desired) {
    if (desired.spec.history != 0) ++plan.histories;
    if (desired.spec.history != 0 || !tables.insert(desired.source_table).second) continue;
    ++plan.methods.at(static_cast<std::size_t>(desired.shape.method));
    std::ranges::copy(desired.to_stream, std::back_inserter(plan.to_stream));
  }
  plan.tables = tables.size();
  for (const Refusal& refusal : survey.selection.refused) {
    if (refusal.history) plan.no_history.push_back({refusal.table, refusal.reason});
  }
  if (!survey.setup.streams()) plan.methods = {};
  return plan;
}

// What is worth saying of a source's tables beyond their number.
std::string tables_text(const SourcePlan& source, bool plan) {
  const std::string lead = (plan ? "-- source " : "source ") + printable(source.name) + ": ";
  constexpr std::array<std::string_view, 4> kWays = {
      "streamed by key", "streamed as a multiset",
      "with inserts streamed, and copied again after other changes", "copied again after changes"};
  std::vector<std::string> ways;
  for (std::size_t at = 0; at < kWays.size(); ++at) {
    if (source.methods.at(at) == 0) continue;
    ways.push_back(fmt::format("{} {}", counted(source.methods.at(at), "table"), kWays.at(at)));
  }
  std::string text;
  if (ways.size() > (source.methods.front() == 0 ? 0U : 1U)) {
    text += fmt::format("{}{}.\n", lead, fmt::join(ways, "; "));
  }
  if (source.histories != 0) {
    text += fmt::format("{}{} with history.\n", lead, counted(source.histories, "table"));
  }
  if (!source.to_stream.empty()) text += lead + "to have all their changes streamed, run:\n";
  for (const std::string& statement : source.to_stream) {
    text += (plan ? "--   " : "  ") + printable(statement) + ";\n";
  }
  const std::string missing = not_copied_summary(source.not_copied);
  return missing.empty() ? text : text + lead + printable(missing) + ".\n";
}

struct ServerFacts {
  std::string identity;  // The same for all the databases of one server.
  int version = 0;
  bool may_replicate = false;
  int free_senders = 0;
  bool unlimited_wal = false;
  bool has_standbys = false;
  bool standby_feedback = false;
  std::string synchronized_standby_slots;
  // Empty where there is none.
  std::string idle_slot_timeout;
};

// Amazon RDS grants replication through a role. A physical sender has no database.
constexpr const char* kFacts = R"(
  SELECT pg_postmaster_start_time() || ' ' || current_setting('port'),
    rolsuper OR rolreplication OR coalesce(pg_has_role(to_regrole('rds_replication'), 'MEMBER'), false),
    current_setting('max_wal_senders')::int - (SELECT count(*) FROM pg_stat_replication),
    current_setting('max_slot_wal_keep_size') = '-1',
    EXISTS (SELECT FROM pg_stat_replication JOIN pg_stat_activity a USING (pid) WHERE a.datid IS NULL)
      OR EXISTS (SELECT FROM pg_replication_slots WHERE slot_type = 'physical'),
    current_setting('hot_standby_feedback')::bool,
    current_setting('synchronized_standby_slots', true),
    nullif(current_setting('idle_replication_slot_timeout', true), '0')
  FROM pg_roles WHERE rolname = current_user)";

ServerFacts read_server_facts(postgres::Connection& source) {
  const postgres::Result result = source.query(kFacts);
  const postgres::Row& row = result.front();
  return {row.text(0), source.server_version(),
          row.flag(1), static_cast<int>(row.integer(2)),
          row.flag(3), row.flag(4),
          row.flag(5), row.text(6),
          row.text(7)};
}

// What the sources want from one server and do not have yet.
struct Needs {
  int slots = 0;
  int senders = 0;
};

// Asks a source's server what a run does not need to know in order to start.
class ServerChecker {
 public:
  ServerChecker(const Survey& survey, Checkup& result) : survey_(survey), result_(result) {}

  // `needs` has, by server, those of the sources before this one.
  void check(std::chrono::milliseconds timeout, bool has_record,
             std::map<std::string, Needs>& needs) {
    const SourceSetup& setup = survey_.setup;
    if (survey_.record.requests.paused) {
      add(Severity::kNotice,
          "it is paused, and retains WAL; run " + command_for("resume", setup.source.name));
    }
    if (!survey_.server || !setup.streams()) return;
    try {
      postgres::Connection source(source_endpoint(setup, timeout));
      const ServerFacts facts = read_server_facts(source);
      const std::optional<postgres::Slot> slot = postgres::read_slot(source, setup.slot());
      Needs& all = needs[facts.identity];
      check_room(facts, {slot ? 0 : ++all.slots, slot && slot->active ? 0 : ++all.senders});
      check_settings(facts);
      check_continuity(slot, has_record);
      result_.sources.back().statements = source_statements(survey_, slot.has_value());
    } catch (const Error& error) {
      add(Severity::kFatal, error.what());
    }
  }

 private:
  void add(Severity severity, std::string text) {
    result_.findings.push_back(
        {severity, Fault::kConfig, survey_.setup.source.name, std::move(text)});
  }

  // The preflight has tried the role and counted one slot, unless wal_level stopped it.
  void check_room(const ServerFacts& facts, Needs needs) {
    const postgres::ServerInfo& server = *survey_.server;
    const bool tried = server.can_decode;
    if (!tried && !facts.may_replicate) {
      add(Severity::kFatal, "the role may not replicate; " + how_to_allow_replication(server));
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

  void check_settings(const ServerFacts& facts) {
    const bool standby = survey_.server->standby;
    const postgres::Provider provider = survey_.server->provider;
    if (facts.unlimited_wal) {
      add(Severity::kNotice,
          "max_slot_wal_keep_size is unlimited, so the slot can fill the server's disk while "
          "walferry is down; with a size that the disk can spare, " +
              how_to_set(provider, "max_slot_wal_keep_size", "'50GB'", "51200 (megabytes)"));
    }
    if (!facts.idle_slot_timeout.empty()) {
      add(Severity::kNotice,
          fmt::format("idle_replication_slot_timeout is {}, so the server invalidates the slot if "
                      "walferry is down or paused for longer, and every table must be loaded "
                      "again; to turn that off, {}",
                      facts.idle_slot_timeout,
                      how_to_set(provider, "idle_replication_slot_timeout", "0")));
    }
    if (standby && facts.version >= 160000 && !facts.standby_feedback) {
      add(Severity::kNotice,
          "the source is a standby without hot_standby_feedback, so the primary's vacuum can "
          "invalidate the slot; " +
              how_to_set(provider, "hot_standby_feedback", "on"));
    }
    // Neon's safekeepers look like a standby, and there is no failover to them.
    if (!standby && provider != postgres::Provider::kNeon &&
        (facts.has_standbys || postgres::names_several_hosts(survey_.setup.source.url))) {
      check_failover(facts);
    }
  }

  void check_failover(const ServerFacts& facts) {
    if (facts.version < 170000) {
      add(Severity::kNotice,
          "before PostgreSQL 17 a slot does not survive a failover, so every table must then be "
          "loaded again; set on_gap = \"reload\" for that to happen by itself");
      return;
    }
    if (facts.synchronized_standby_slots.empty()) {
      add(Severity::kNotice,
          "synchronized_standby_slots is empty, so the copy can get ahead of a standby and need a "
          "reload after a failover; on the primary, " +
              how_to_set(survey_.server->provider, "synchronized_standby_slots",
                         "'<the standbys' physical slots>'"));
    }
    add(Severity::kNotice,
        "the slot survives a failover only to a standby that has sync_replication_slots = on, "
        "hot_standby_feedback = on, a primary_slot_name, and dbname in its primary_conninfo; "
        "check these on each standby");
  }

  void check_continuity(const std::optional<postgres::Slot>& slot, bool has_record) {
    const SourceSetup& setup = survey_.setup;
    if (slot && !slot->usable_here) {
      add(Severity::kFatal,
          fmt::format("the replication slot {} belongs to another database or plugin; give this "
                      "source or this configuration another name",
                      setup.slot()));
      return;
    }
    if (const auto gap = has_record ? known_gap(setup, survey_.record, slot) : std::nullopt) {
      add(gap->mends_itself ? Severity::kNotice : Severity::kProblem, gap->text);
    }
  }

  const Survey& survey_;
  Checkup& result_;
};

const char* severity_name(const Finding& finding) {
  return finding.is_problem() ? "problem" : "warning";
}

std::string finding_text(const Finding& finding) {
  return fmt::format("{}: {}{}\n", severity_name(finding),
                     finding.source.empty() ? "" : "source " + printable(finding.source) + ": ",
                     printable(finding.text));
}

std::string plan_text(const std::string& place, const std::vector<std::string>& statements) {
  std::string text = fmt::format("\n-- In {}{}\n", place, statements.empty() ? ": nothing" : "");
  for (const std::string& statement : statements) text += statement + ";\n";
  return text;
}

}  // namespace

Checkup examine(const Config& config, Destination* destination, std::string destination_error) {
  std::optional<Preflight> flight;
  std::vector<std::string> leftovers;
  try {
    if (destination != nullptr) {
      Preflight seen = preflight(config, destination, Occasion::kCheck);
      leftovers = leftover_slots(config, seen, destination);
      flight = std::move(seen);
    }
  } catch (const Error& error) {
    destination_error = error.what();
  }
  Checkup result;
  const bool has_records = flight.has_value();
  if (!flight) {
    result.findings.push_back(
        {Severity::kFatal, Fault::kConfig, "", "destination: " + destination_error});
    flight = preflight(config, nullptr, Occasion::kCheck);
    leftovers = leftover_slots(config, *flight, nullptr);
  }
  for (std::string& text : leftovers) {
    result.findings.push_back({Severity::kNotice, Fault::kConfig, "", std::move(text)});
  }
  std::ranges::move(without_repeats(flight->findings), std::back_inserter(result.findings));
  std::set<std::string> planned;
  std::map<std::string, Needs> needs;
  for (const Survey& survey : flight->sources) {
    result.sources.push_back(summarize(survey));
    ServerChecker(survey, result).check(config.stream.timeout, has_records, needs);
    for (const std::string& statement : survey.statements) {
      if (planned.insert(statement).second) result.destination_statements.push_back(statement);
    }
  }
  if (std::ranges::any_of(flight->sources, [](const Survey& survey) {
        return survey.setup.streams() && !survey.selection.desired.empty();
      })) {
    result.findings.push_back({Severity::kNotice, Fault::kConfig, "", kKeyRule});
  }
  if (has_records) {
    result.estimates = estimate_bills(config, *flight, *destination, result.findings);
  }
  std::ranges::stable_partition(result.findings, &Finding::is_problem);
  return result;
}

std::string checkup_text(const Checkup& checkup, bool plan) {
  const std::string lead = plan ? "-- " : "";
  std::string text;
  for (const Finding& finding : checkup.findings) text += lead + finding_text(finding);
  std::size_t tables = 0;
  std::size_t missing = 0;
  for (const SourcePlan& source : checkup.sources) {
    text += tables_text(source, plan);
    tables += source.tables;
    missing += source.not_copied.size();
  }
  text += bills_text(checkup.estimates, lead);
  const std::size_t problems = checkup.problems();
  text += fmt::format("{}{}{} in {}{}: {}, {}.\n", text.empty() ? "" : "\n", lead,
                      counted(tables, "table"), counted(checkup.sources.size(), "source"),
                      missing == 0 ? "" : fmt::format(", and {} not copied", missing),
                      problems == 0 ? "ready to run" : counted(problems, "problem"),
                      counted(checkup.findings.size() - problems, "warning"));
  if (!plan) return text;
  for (const SourcePlan& source : checkup.sources) {
    text += plan_text("the source " + printable(source.name), source.statements);
  }
  return text + plan_text("the destination", checkup.destination_statements);
}

std::string checkup_json(const Checkup& checkup, bool plan) {
  Json findings = Json::array();
  for (const Finding& finding : checkup.findings) {
    findings.push_back({{"severity", severity_name(finding)},
                        {"source", or_null(finding.source)},
                        {"text", finding.text}});
  }
  Json sources = Json::array();
  for (const SourcePlan& source : checkup.sources) {
    Json methods = Json::object();
    for (std::size_t at = 0; at < kMethodNames.size(); ++at) {
      methods[std::string(kMethodNames.at(at))] = source.methods.at(at);
    }
    sources.push_back(
        {{"name", source.name},
         {"tables", source.tables},
         {"methods", std::move(methods)},
         {"histories", source.histories},
         {"no_history", observe::list_of(source.no_history, observe::not_copied_json)},
         {"to_stream", source.to_stream},
         {"not_copied", observe::list_of(source.not_copied, observe::not_copied_json)}});
    if (plan) sources.back()["plan"] = source.statements;
  }
  Json json = {{"ok", checkup.problems() == 0},
               {"findings", std::move(findings)},
               {"sources", std::move(sources)}};
  if (!checkup.estimates.empty()) json["bill"] = observe::list_of(checkup.estimates, estimate_json);
  if (plan) json["destination_plan"] = checkup.destination_statements;
  return observe::dump(json) + "\n";
}

}  // namespace walferry::check
