#include <fmt/core.h>

#include "check/checkup.h"
#include "config/units.h"
#include "observe/json.h"
#include "observe/printable.h"

namespace walferry::check {
namespace {

using observe::Json;
using observe::or_null;
using observe::printable;

const char* severity_name(const Finding& finding) {
  return finding.severity == Finding::Severity::kNotice ? "warning" : "problem";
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

std::string checkup_text(const Checkup& checkup, bool plan) {
  const std::string lead = plan ? "-- " : "";
  std::string text;
  for (const Finding& finding : checkup.findings) text += lead + finding_text(finding);
  std::size_t tables = 0;
  for (const SourcePlan& source : checkup.sources) tables += source.tables;
  const std::size_t problems = checkup.problems();
  text += fmt::format("{}{}{} in {}: {}, {}.\n", text.empty() ? "" : "\n", lead,
                      counted(tables, "table"), counted(checkup.sources.size(), "source"),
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
    sources.push_back({{"name", source.name}, {"tables", source.tables}});
    if (plan) sources.back()["plan"] = source.statements;
  }
  Json json = {{"ok", checkup.problems() == 0},
               {"findings", std::move(findings)},
               {"sources", std::move(sources)}};
  if (plan) json["destination_plan"] = checkup.destination_statements;
  return observe::dump(json) + "\n";
}

}  // namespace walferry::check
