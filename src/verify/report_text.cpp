#include "verify/report_text.h"

#include <fmt/format.h>

#include <algorithm>

#include "config/units.h"
#include "observe/printable.h"

namespace walferry::inspect {
namespace {

using observe::printable;

constexpr std::size_t kLongestValue = 200;

std::string counted(std::uint64_t count, const char* noun) {
  return fmt::format("{} {}{}", format_count(count), noun, count == 1 ? "" : "s");
}

std::string plan_text(const std::string& place, const std::vector<std::string>& statements) {
  std::string text = fmt::format("\n-- In {}{}\n", place, statements.empty() ? ": nothing" : "");
  for (const std::string& statement : statements) text += statement + ";\n";
  return text;
}

std::string difference_text(const TableVerdict& table, const Difference& difference) {
  std::vector<std::string> values;
  values.reserve(difference.key.size());
  for (const std::string& value : difference.key) {
    values.push_back(value.size() > kLongestValue ? value.substr(0, kLongestValue) + "..." : value);
  }
  const std::string key =
      fmt::format("({})=({})", fmt::join(table.key_columns, ", "), fmt::join(values, ", "));
  return fmt::format("  {:<9}  {}{}\n", Difference::kNames[static_cast<int>(difference.kind)],
                     printable(key), difference.repaired ? "  repaired" : "");
}

std::string outcome_text(const TableVerdict& table) {
  if (table.found() == 0) {
    return table.error.empty() ? counted(table.rows, "row") + ", equal"
                               : "not verified: " + printable(table.error);
  }
  std::string text =
      fmt::format("{}, {}{} missing, {} extra, {} different", counted(table.rows, "row"),
                  table.cut_short ? "at least " : "", format_count(table.counts[0]),
                  format_count(table.counts[1]), format_count(table.counts[2]));
  if (table.repaired != 0) text += fmt::format("; {} repaired", format_count(table.repaired));
  return table.error.empty() ? text : text + "; " + printable(table.error);
}

}  // namespace

std::string finding_text(const Finding& finding) {
  return fmt::format("{}: {}{}\n",
                     finding.severity == Finding::Severity::kNotice ? "warning" : "problem",
                     finding.source.empty() ? "" : "source " + printable(finding.source) + ": ",
                     printable(finding.text));
}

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

std::string table_text(const TableVerdict& table) {
  std::string text =
      fmt::format("{} {} -> {}: {}\n", printable(table.source), printable(table.source_table),
                  printable(table.copy.name), outcome_text(table));
  for (const Difference& difference : table.differences) text += difference_text(table, difference);
  if (table.found() > table.differences.size()) {
    text += fmt::format("  and {} more; --json names more of them\n",
                        format_count(table.found() - table.differences.size()));
  }
  if (table.moving != 0) {
    text += fmt::format("  {} changed too often to be compared\n", counted(table.moving, "key"));
  }
  for (const std::string& note : table.notes) text += "  " + note + "\n";
  return text;
}

std::string summary_text(const Verdict& verdict, bool repaired) {
  std::string text;
  for (const SourceError& source : verdict.errors) {
    text += fmt::format("{}: {}\n", printable(source.source), printable(source.error));
  }
  std::size_t equal = 0;
  std::size_t differ = 0;
  bool needs_reload = false;
  for (const TableVerdict& table : verdict.tables) {
    const bool differs = table.found() > table.repaired;
    equal += table.equal() ? 1 : 0;
    differ += differs ? 1 : 0;
    needs_reload = needs_reload || table.cut_short || (differs && repaired && table.error.empty());
  }
  text += fmt::format("\n{}: {} equal, {} with differences, {} not verified.\n",
                      counted(verdict.tables.size(), "table"), equal, differ,
                      verdict.tables.size() - equal - differ);
  if (needs_reload) {
    return text +
           "A repair cannot mend so many rows, or one that outranks the source's; run `walferry "
           "resync TABLE`.\n";
  }
  return differ == 0 || repaired || !verdict.errors.empty()
             ? text
             : text + "To mend them, run `walferry verify --repair`.\n";
}

}  // namespace walferry::inspect
