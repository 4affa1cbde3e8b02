#include "verify/report_json.h"

#include <nlohmann/json.hpp>

namespace walferry::inspect {
namespace {

using Json = nlohmann::ordered_json;

std::string dump(const Json& json) {
  return json.dump(-1, ' ', false, Json::error_handler_t::replace) + "\n";
}

Json or_null(const std::string& text) {
  return text.empty() ? Json() : Json(text);
}

const char* state_of(const TableVerdict& table) {
  if (table.found() > table.repaired) return "different";
  if (!table.error.empty()) return "unverified";
  return table.repaired == 0 ? "equal" : "repaired";
}

Json table_json(const TableVerdict& table) {
  Json keys = Json::array();
  for (const Difference& difference : table.differences) {
    Json key = Json::object();
    for (std::size_t at = 0; at < difference.key.size(); ++at) {
      key[table.key_columns[at]] = difference.key[at];
    }
    keys.push_back({{"kind", Difference::kNames[static_cast<int>(difference.kind)]},
                    {"key", std::move(key)},
                    {"repaired", difference.repaired}});
  }
  return {{"source", table.source},
          {"schema", table.source_table.space},
          {"table", table.source_table.table},
          {"destination_database", table.copy.name.space},
          {"destination_table", table.copy.name.table},
          {"record_source", or_null(table.copy.record_source.value_or(""))},
          {"state", state_of(table)},
          {"error", or_null(table.error)},
          {"rows", table.rows},
          {"missing", table.counts[0]},
          {"extra", table.counts[1]},
          {"different", table.counts[2]},
          {"repaired", table.repaired},
          {"moving", table.moving},
          {"cut_short", table.cut_short},
          {"keys", std::move(keys)},
          {"notes", table.notes}};
}

}  // namespace

std::string checkup_json(const Checkup& checkup, bool plan) {
  Json findings = Json::array();
  for (const Finding& finding : checkup.findings) {
    const bool warning = finding.severity == Finding::Severity::kNotice;
    findings.push_back({{"severity", warning ? "warning" : "problem"},
                        {"source", or_null(finding.source)},
                        {"text", finding.text}});
  }
  Json sources = Json::array();
  for (const SourcePlan& source : checkup.sources) {
    sources.push_back({{"name", source.name}, {"tables", source.tables}});
    if (plan) sources.back()["plan"] = source.statements;
  }
  Json json = {{"ok", checkup.problems() == 0},
               {"findings", std::move(findings)},
               {"sources", std::move(sources)}};
  if (plan) json["destination_plan"] = checkup.destination_statements;
  return dump(json);
}

std::string verdict_json(const Verdict& verdict) {
  Json tables = Json::array();
  for (const TableVerdict& table : verdict.tables) tables.push_back(table_json(table));
  Json errors = Json::array();
  for (const SourceError& source : verdict.errors) {
    errors.push_back({{"source", source.source}, {"error", source.error}});
  }
  return dump(
      {{"ok", verdict.equal()}, {"tables", std::move(tables)}, {"errors", std::move(errors)}});
}

}  // namespace walferry::inspect
