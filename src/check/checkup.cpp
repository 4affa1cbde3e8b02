#include "check/checkup.h"

#include <algorithm>
#include <map>
#include <set>

#include "check/known_gap.h"
#include "check/leftovers.h"
#include "check/server_checks.h"
#include "postgres/catalog/publication.h"
#include "postgres/client/sql.h"
#include "postgres/replication/slot.h"

namespace walferry::check {
namespace {

using Severity = Finding::Severity;

constexpr const char* kKeyRule =
    "PostgreSQL refuses updates and deletes in a published table while it has no key, and no "
    "table can be unpublished while an index is built on it. So to replace a key, first run CREATE "
    "UNIQUE INDEX CONCURRENTLY new_key ON t (...), and then in one statement ALTER TABLE t DROP "
    "CONSTRAINT t_pkey, ADD PRIMARY KEY USING INDEX new_key";

bool is_problem(const Finding& finding) {
  return finding.severity != Severity::kNotice;
}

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
    if (!is_problem(finding) || colon == std::string::npos || finding.text.find(' ') < colon) {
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
  if (!has_slot) {
    const bool failover = catalog.server_version >= 170000 && !survey.server->standby;
    statements.push_back(fmt::format("SELECT pg_create_logical_replication_slot({}, 'pgoutput'{})",
                                     postgres::quote_literal(setup.slot()),
                                     failover ? ", failover => true" : ""));
  }
  if (!setup.keeps_publication()) return statements;

  std::set<postgres::Oid> desired;
  for (const auto& [key, copy] : survey.selection.desired) desired.insert(copy.shape.oid);
  for (const auto& [oid, table] : catalog.entries) {
    if (desired.contains(oid) && !table.covered) {
      statements.push_back(postgres::publish_sql(setup.publication(), {table.name}));
    }
    if (!desired.contains(oid) && table.listed) {
      statements.push_back(postgres::unpublish_sql(setup.publication(), table.name));
    }
  }
  return statements;
}

class Checker {
 public:
  Checker(const Config& config, bool has_records, Checkup& result)
      : config_(config), has_records_(has_records), result_(result) {}

  void look_closer(const Survey& survey) {
    const SourceSetup& setup = survey.setup;
    std::set<TableName> tables;
    for (const auto& [key, desired] : survey.selection.desired) tables.insert(desired.source_table);
    result_.sources.push_back({setup.source.name, tables.size(), {}});
    if (survey.record.requests.paused) {
      add(survey, Severity::kNotice, "it is paused, and retains WAL; run `walferry resume`");
    }
    if (!survey.server || !setup.streams()) return;
    try {
      postgres::Connection source({setup.source.url, config_.stream.timeout, {}});
      const ServerFacts facts = read_server_facts(source);
      const std::optional<postgres::Slot> slot = postgres::read_slot(source, setup.slot());
      const bool active = slot && slot->active;
      Needs& all = needs_[facts.identity];
      const Needs needs{slot ? 0 : ++all.slots, active ? 0 : ++all.senders};
      std::ranges::move(check_server(setup, *survey.server, facts, needs),
                        std::back_inserter(result_.findings));
      check_continuity(survey, slot);
      result_.sources.back().statements = source_statements(survey, slot.has_value());
    } catch (const Error& error) {
      add(survey, Severity::kFatal, error.what());
    }
  }

 private:
  void add(const Survey& survey, Severity severity, std::string text) {
    result_.findings.push_back(
        {severity, Fault::kConfig, survey.setup.source.name, std::move(text)});
  }

  void check_continuity(const Survey& survey, const std::optional<postgres::Slot>& slot) {
    const SourceSetup& setup = survey.setup;
    if (slot && !slot->usable_here) {
      add(survey, Severity::kFatal,
          fmt::format("the replication slot {} belongs to another database or plugin; give this "
                      "source or this configuration another name",
                      setup.slot()));
      return;
    }
    if (const auto gap = has_records_ ? known_gap(setup, survey.record, slot) : std::nullopt) {
      add(survey, gap->mends_itself ? Severity::kNotice : Severity::kProblem, gap->text);
    }
  }

  const Config& config_;
  const bool has_records_;
  Checkup& result_;
  // By server.
  std::map<std::string, Needs> needs_;
};

}  // namespace

std::size_t Checkup::problems() const {
  return std::ranges::count_if(findings, is_problem);
}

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
  Checker checker(config, flight.has_value(), result);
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
  for (const Survey& survey : flight->sources) {
    checker.look_closer(survey);
    for (const std::string& statement : survey.statements) {
      if (planned.insert(statement).second) result.destination_statements.push_back(statement);
    }
  }
  if (std::ranges::any_of(flight->sources, [](const Survey& survey) {
        return survey.setup.streams() && !survey.selection.desired.empty();
      })) {
    result.findings.push_back({Severity::kNotice, Fault::kConfig, "", kKeyRule});
  }
  std::ranges::stable_partition(result.findings, is_problem);
  return result;
}

}  // namespace walferry::check
