#include "check/preflight.h"

#include <algorithm>
#include <deque>
#include <future>

#include "base/log.h"
#include "base/parallel.h"
#include "check/server_advice.h"
#include "check/type_notices.h"
#include "plan/first_typing.h"
#include "plan/history_plan.h"
#include "plan/kept_rows.h"
#include "postgres/catalog/publication.h"
#include "postgres/client/sql.h"
#include "postgres/replication/slot.h"
#include "state/state_store.h"

namespace walferry {
namespace {

using Severity = Finding::Severity;

void add(Survey& survey, Severity severity, std::string text, bool repeated = false) {
  survey.findings.push_back(
      {severity, Fault::kConfig, survey.setup.source.name, std::move(text), repeated});
}

Severity fatal_if(bool condition) {
  return condition ? Severity::kFatal : Severity::kProblem;
}

void add_error(Survey& survey, const Error& error) {
  survey.failed = error.fault() != Fault::kTransient;
  survey.findings.push_back(
      {fatal_if(!survey.has_run()), error.fault(), survey.setup.source.name, error.what(), true});
}

void check_streaming(Survey& survey, postgres::Connection& source) {
  const postgres::ServerInfo& server = *survey.server;
  if (!server.can_decode) {
    survey.failed = true;
    add(survey, fatal_if(!survey.has_run()),
        fmt::format("wal_level is {}, and must be logical; {}", server.wal_level,
                    check::how_to_enable_decoding(server.provider)));
    return;
  }
  if (server.standby && source.server_version() < 160000) {
    survey.failed = true;
    add(survey, fatal_if(!survey.has_run()),
        "the source is a standby, which can be streamed from only on PostgreSQL 16 and later; "
        "give the primary's URL");
  }
  if (server.free_slots <= 0 && !postgres::read_slot(source, survey.setup.slot())) {
    add(survey, fatal_if(!survey.has_run()),
        "every replication slot is taken; drop one that is unused, or raise max_replication_slots "
        "and restart PostgreSQL");
  }
  if (postgres::would_be_synchronous(source)) {
    add(survey, fatal_if(!survey.has_run()), postgres::kSynchronousProblem);
  }
}

using ConnectionPtr = std::unique_ptr<postgres::Connection>;

void check_replication(Survey& survey, std::future<ConnectionPtr>& opening) {
  try {
    if (opening.valid()) survey.connections.replication = opening.get();
  } catch (const Error& error) {
    add_error(survey, error);
  }
}

void check_publication(Survey& survey) {
  const SourceSetup& setup = survey.setup;
  const postgres::Publication& publication = survey.catalog.publication;
  if (setup.publication().empty()) return;
  if (!setup.keeps_publication() || publication.oid != 0)
    require_all_row_changes(setup, publication);
  if (!setup.keeps_publication()) return;

  std::set<TableName> missing;
  bool owns_all = true;
  for (const auto& [key, desired] : survey.selection.desired) {
    // The role can publish those itself, or they would have another method.
    if (desired.shape.method == Method::kInserts) continue;
    for (const postgres::Oid oid : desired.to_publish) {
      const postgres::TableEntry& entry = survey.catalog.entries.at(oid);
      if (entry.covered) continue;
      missing.insert(entry.name);
      owns_all = owns_all && entry.owned;
    }
  }
  const bool creates = publication.oid == 0;
  const bool allowed = creates ? survey.server->may_create_publication : publication.owned;
  if ((missing.empty() && !creates) || (owns_all && allowed && !survey.server->standby)) return;
  const std::vector<TableName> tables(missing.begin(), missing.end());
  std::string cause =
      "the source is a standby, where nothing can be published; on the primary, run";
  if (!survey.server->standby) {
    cause = fmt::format("the role {} may not publish the tables, since {}; have their owner run",
                        survey.server->user,
                        !owns_all ? "it does not own them all"
                        : creates ? "it lacks CREATE on the database"
                                  : "it does not own the publication");
  }
  add(survey, fatal_if(!survey.has_run()),
      fmt::format("{}: {};", cause,
                  creates ? postgres::create_publication_sql(setup.publication(),
                                                             survey.catalog.server_version, tables)
                          : postgres::publish_sql(setup.publication(), tables)),
      true);
}

void check_tables(Survey& survey) {
  for (const std::string& mistake : survey.selection.mistakes)
    add(survey, Severity::kFatal, mistake);
  for (const UnmatchedColumn& setting : survey.selection.unmatched) {
    if (!setting.shared) add(survey, fatal_if(setting.is_new), describe(setting));
  }
  for (const std::string& notice : survey.selection.notices)
    add(survey, Severity::kNotice, notice, true);
  for (const Refusal& refusal : survey.selection.refused) {
    const bool new_request = refusal.named && !survey.record.tables.contains(refusal.key);
    add(survey, refusal.skipped ? Severity::kNotice : fatal_if(!survey.has_run() || new_request),
        describe(refusal), true);
  }
  for (const auto& [oid, table] : survey.catalog.tables) {
    const auto is_skipped = [&, &name = table.entry.name](const Refusal& refusal) {
      return refusal.skipped && !refusal.history && refusal.table == name;
    };
    if (table.readable || std::ranges::any_of(survey.selection.refused, is_skipped)) continue;
    add(survey, Severity::kProblem,
        fmt::format(
            "{} cannot be loaded; run GRANT USAGE ON SCHEMA {} TO {}; GRANT SELECT ON {} TO {}",
            table.entry.name.text(), postgres::quote_name(table.entry.name.space),
            postgres::quote_name(survey.server->user), postgres::quote_name(table.entry.name),
            postgres::quote_name(survey.server->user)));
  }
  if (survey.selection.desired.empty() && survey.selection.mistakes.empty()) {
    add(survey, Severity::kNotice, "there is no table to replicate yet");
  }
}

void check_owner(Survey& survey, postgres::Connection& source) {
  try {
    postgres::require_no_other_owner(source, survey.setup.slot(), survey.setup.owner());
  } catch (const Error& error) {
    if (error.fault() != Fault::kConfig) throw;
    survey.failed = true;
    add(survey, Severity::kFatal, error.what());
  }
}

// The selection sees only the columns of the selected tables. One in another table is no mistake.
void match_in_other_tables(Survey& survey, postgres::Connection& source) {
  std::erase_if(survey.selection.unmatched, [&](const UnmatchedColumn& setting) {
    const auto matches = [&](postgres::Oid oid) {
      const auto entry = survey.catalog.entries.find(oid);
      return entry != survey.catalog.entries.end() && setting.pattern.matches(entry->second.name);
    };
    const bool found =
        std::ranges::any_of(postgres::relations_with_column(source, setting.column), matches);
    survey.selection.exclusions.matched[{setting.pattern.text(), setting.column}] = found;
    return found;
  });
}

// The survey's record may be used only once `recorded` is ready.
void survey_source(Survey& survey, std::chrono::milliseconds timeout,
                   const std::shared_future<void>& recorded) {
  const SourceSetup& setup = survey.setup;
  std::future<ConnectionPtr> replication;
  try {
    survey.connections.queries =
        std::make_unique<postgres::Connection>(source_endpoint(setup, timeout));
    postgres::Connection& source = *survey.connections.queries;
    survey.server = postgres::read_server_info(source);
    if (setup.streams() && survey.server->can_decode) {
      replication = std::async(std::launch::async, [endpoint = source.endpoint()] {
        return std::make_unique<postgres::Connection>(endpoint,
                                                      postgres::Connection::Purpose::kReplication);
      });
    }
    recorded.wait();
    if (setup.streams()) check_streaming(survey, source);
    survey.catalog =
        postgres::read_catalog(source, setup.publications(), survey.record.publication_version(),
                               [&](const auto& read) { return choose_tables(setup, read); });
    check_replication(survey, replication);
    survey.selection = select(setup, survey.catalog,
                              Known::of(survey.record, postgres::system_identifier(source)));
    match_in_other_tables(survey, source);
    check_owner(survey, source);
    check_publication(survey);
    for (std::string& hazard : postgres::write_hazards(source, setup.publication())) {
      add(survey, Severity::kProblem, std::move(hazard));
    }
    check_tables(survey);
  } catch (const Error& error) {
    recorded.wait();
    check_replication(survey, replication);
    add_error(survey, error);
  }
}

// Those that a copy needs in the destination beside its spec's.
std::vector<TableName> further_names(const TableSpec& spec) {
  if (spec.history == 0) return {{spec.name.space, spec.name.table + "_current"}};
  std::vector<TableName> names = names_of_history(spec.name);
  std::erase(names, spec.name);
  return names;
}

// Within one source, the selection has seen to it that keys differ.
void check_names(std::vector<Survey>& surveys) {
  struct Claim {
    const Survey* survey;
    const DesiredTable* desired;
  };
  std::map<TableName, std::vector<Claim>> claims;
  for (const Survey& survey : surveys) {
    for (const auto& [key, desired] : survey.selection.desired)
      claims[key.name].push_back({&survey, &desired});
  }
  for (Survey& survey : surveys) {
    for (const auto& [key, desired] : survey.selection.desired) {
      const auto clash = [&, &own = desired](const Claim& other, const std::string& what) {
        add(survey, fatal_if(!survey.has_run() && !survey.record.tables.contains(key_of(own.spec))),
            fmt::format("{} and {} of source {} would both need the name {}; give one of them "
                        "another name or database, or make them a [unified] table",
                        own.source_table.text(), other.desired->source_table.text(),
                        other.survey->setup.source.name, what));
      };
      for (const Claim& other : claims[key.name]) {
        if (other.desired == &desired) break;
        const auto& theirs = other.desired->spec.record_source;
        if (!key.record_source || !theirs || key.record_source == theirs)
          clash(other, key.name.text());
      }
      for (const TableName& name : further_names(desired.spec)) {
        const auto taken = claims.find(name);
        if (taken != claims.end()) clash(taken->second.front(), name.text());
      }
    }
  }
}

// What the destination says of one table. The members of a unified table are asked about in turn.
struct TableCheck {
  Survey* survey = nullptr;
  const DesiredTable* desired = nullptr;
  bool loads = false;
  // Turning `fresh` on takes no reload, so nothing later would refuse it.
  bool turns_fresh = false;
  bool tells = false;
  TablePlan plan;
  std::optional<Error> refusal;
};

// What `run` would ask the destination for.
TableSpec spec_to_create(const TableCheck& check, FanIn& destination) {
  const DesiredTable& desired = *check.desired;
  const auto known = check.survey->record.tables.find(key_of(desired.spec));
  if (known == check.survey->record.tables.end()) {
    return typed_like_peers(destination, desired.spec, desired.views);
  }
  const bool retypes = check.survey->record.requests.retypes(desired.source_table);
  return retypes ? desired.spec : typed_like(known->second.spec, desired.spec);
}

void ask_destination(const std::vector<TableCheck*>& members, Destination& destination) {
  std::vector<TableSpec> peers;
  for (TableCheck* check : members) {
    try {
      const TableSpec spec = spec_to_create(*check, destination);
      if (check->tells || check->turns_fresh) check->plan = destination.plan(spec, peers);
      if (spec.record_source) peers.push_back(spec);
      if (check->tells && spec.record_source && check->desired->keeps.any()) {
        const std::string& database = check->survey->setup.destination.state_database;
        std::ignore = destination.plan(as_stash(spec, {database, "_walferry_kept"}), {});
      }
    } catch (const Error& error) {
      if (error.fault() == Fault::kTransient) throw;
      check->refusal = error;
    }
  }
}

void check_room(const std::deque<TableCheck>& checks, Destination& destination) {
  const auto first = std::ranges::find_if(checks, &TableCheck::tells);
  if (first == checks.end()) return;
  std::vector<Demand> demands;
  for (const TableCheck& check : checks) {
    if (check.refusal) continue;
    Demand& demand = demands.emplace_back(Demand{check.desired->spec});
    for (const ViewMembership& member : check.desired->views) demand.views.push_back(member.view);
  }
  try {
    destination.require_room(demands);
  } catch (const Error& error) {
    if (error.fault() == Fault::kTransient) throw;
    const auto has_run = [](const TableCheck& check) { return check.survey->has_run(); };
    add(*first->survey, fatal_if(std::ranges::none_of(checks, has_run)), error.what());
  }
}

void plan_tables(std::vector<Survey>& surveys, Destination& destination, Occasion occasion) {
  std::deque<TableCheck> checks;
  std::map<TableName, std::vector<TableCheck*>> by_name;
  for (Survey& survey : surveys) {
    for (const auto& [key, desired] : survey.selection.desired) {
      const auto known = survey.record.tables.find(key);
      const bool loads = known == survey.record.tables.end() || known->second.stale;
      by_name[key.name].push_back(&checks.emplace_back(TableCheck{
          &survey, &desired, loads, !loads && desired.spec.fresh && !known->second.spec.fresh,
          loads || occasion == Occasion::kCheck}));
    }
  }
  in_parallel(by_name.size(), [&](std::size_t at) {
    ask_destination(std::next(by_name.begin(), static_cast<std::ptrdiff_t>(at))->second,
                    destination);
  });
  for (Survey& survey : surveys) {
    if (occasion == Occasion::kCheck) check_typing(survey, destination);
  }
  check_room(checks, destination);
  // A table's copies have the same columns, and so mostly the same notices.
  std::set<std::pair<const Survey*, std::string>> told;
  for (TableCheck& check : checks) {
    Survey& survey = *check.survey;
    const std::string table = check.desired->source_table.text() + ": ";
    if (check.refusal) {
      add(survey, fatal_if(check.turns_fresh || !survey.has_run()), table + check.refusal->what(),
          true);
    }
    if (check.loads)
      std::ranges::move(check.plan.statements, std::back_inserter(survey.statements));
    for (const std::string& notice : check.plan.notices) {
      if (check.tells && told.emplace(&survey, table + notice).second) {
        add(survey, Severity::kNotice, table + notice);
      }
    }
  }
}

// Patterns that stand for all sources need to match in only one of them.
void check_shared_patterns(const Config& config, Preflight& result) {
  std::map<std::string, bool> matched;
  for (const Survey& survey : result.sources) {
    const auto note = [&](const std::string& setting, const TablePattern& pattern) {
      bool& found = matched[fmt::format("{} \"{}\"", setting, pattern.text())];
      found = found || has_matched(survey.selection.exclusions, pattern);
      for (const auto& [oid, entry] : survey.catalog.entries)
        found = found || pattern.matches(entry.name);
      for (const auto& [key, record] : survey.record.tables) {
        found = found || pattern.matches(record.source_table);
      }
    };
    for (const TableRule& rule : survey.setup.source.table_rules) {
      if (!rule.own) note("the settings for table", rule.pattern);
    }
    for (const UnifiedConfig& unified : config.unified) {
      const auto member = unified.members.find(survey.setup.source.name);
      // The last member may be leaving.
      if (member == unified.members.end() || unified.members_are_listed || !unified.evict.empty())
        continue;
      note("unified " + unified.name.text() + ": table", member->second);
    }
  }
  for (const auto& [what, found] : matched) {
    if (found) continue;
    result.findings.push_back(
        {Severity::kFatal, Fault::kConfig, "",
         what + " matches no table in any source; check the spelling and the case"});
  }
}

// So do the columns that they name, and the patterns in exclude_tables.
void check_shared_names(Preflight& result) {
  const auto matches = [&](const TablePattern& pattern, const std::string& column) {
    return std::ranges::any_of(result.sources, [&](const Survey& survey) {
      return has_matched(survey.selection.exclusions, pattern, column);
    });
  };
  std::map<std::string, Severity> found;
  for (const Survey& survey : result.sources) {
    for (const UnmatchedColumn& setting : survey.selection.unmatched) {
      if (!setting.shared || matches(setting.pattern, setting.column)) continue;
      Severity& severity = found.try_emplace(describe(setting), Severity::kFatal).first->second;
      severity = std::min(severity, fatal_if(setting.is_new));
    }
    // No more than a notice, as such a pattern is often meant for tables that are yet to come.
    for (const TablePattern& pattern : survey.setup.source.exclude_tables) {
      if (matches(pattern, "")) continue;
      found[fmt::format("exclude_tables \"{}\" matches no table; check the spelling and the case",
                        pattern.text())] = Severity::kNotice;
    }
  }
  for (const auto& [text, severity] : found) {
    result.findings.push_back({severity, Fault::kConfig, "", text});
  }
}

}  // namespace

Preflight preflight(const Config& config, Destination* destination, Occasion occasion) {
  const bool starting = occasion == Occasion::kStart;
  Preflight result;
  for (const SourceConfig& source : config.sources) {
    result.sources.push_back({SourceSetup::of(config, source)});
  }
  {
    const std::shared_future<void> recorded = std::async(std::launch::async, [&] {
      if (destination == nullptr) return;
      if (starting) destination->connect();
      StateWriter writer(*destination);
      for (Survey& survey : result.sources) {
        survey.record =
            std::move(StateStore(writer, survey.setup.slot(), survey.setup.owner()).record());
      }
    });
    // At once, so that a source that does not answer costs the others nothing more.
    std::vector<std::future<void>> surveys;
    surveys.reserve(result.sources.size());
    for (Survey& survey : result.sources) {
      surveys.push_back(std::async(std::launch::async, [&, recorded] {
        survey_source(survey, config.stream.timeout, recorded);
        if (!starting) survey.connections = {};
      }));
    }
    recorded.get();
    for (std::future<void>& survey : surveys) survey.get();
  }
  check_names(result.sources);
  if (destination != nullptr) plan_tables(result.sources, *destination, occasion);
  for (const Survey& survey : result.sources) {
    result.findings.insert(result.findings.end(), survey.findings.begin(), survey.findings.end());
  }
  if (std::ranges::all_of(result.sources, [](const Survey& s) { return s.server.has_value(); })) {
    check_shared_patterns(config, result);
    check_shared_names(result);
    check_type_rules(result);
  }
  return result;
}

void require_fit(const Preflight& result) {
  const auto line = [](const Finding& finding) {
    return finding.source.empty() ? finding.text : "source " + finding.source + ": " + finding.text;
  };
  const bool nothing_can_flow = std::ranges::all_of(result.sources, &Survey::failed);
  std::string message;
  Fault fault = Fault::kTransient;
  for (const Finding& finding : result.findings) {
    if (finding.severity < (nothing_can_flow ? Severity::kProblem : Severity::kFatal)) continue;
    message += (message.empty() ? "" : "\n") + line(finding);
    if (finding.fault == Fault::kConfig) fault = Fault::kConfig;
  }
  if (!message.empty()) throw Error(fault, message);
  for (const Finding& finding : result.findings) {
    if (finding.repeated) continue;
    log::write(finding.is_problem() ? log::Level::kWarn : log::Level::kInfo, line(finding));
  }
}

}  // namespace walferry
