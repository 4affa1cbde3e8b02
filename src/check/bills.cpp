#include "check/bills.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "check/table_usage.h"
#include "config/units.h"
#include "observe/printable.h"

namespace walferry::check {
namespace {

std::string dollars(double amount) {
  return amount < 0.005 ? "under $0.01" : fmt::format("${:.2f}", amount);
}

std::string dear_notice(const Estimate& estimate) {
  const TableUsage& usage = estimate.usage;
  std::string advice = "it is billed for its size and its changes; exclude what nobody reads";
  if (usage.copies + usage.searches > 0) {
    advice =
        "its updates and deletes are not streamed by key, so all of it is read again and "
        "again; give it a primary key that is published";
  } else if (estimate.bill.scanning > estimate.bill.total() / 2) {
    advice =
        "BigQuery reads all of it once in each max_staleness; raise that, or assign a "
        "BACKGROUND reservation";
  }
  return fmt::format("{} will cost about {} a day with no reader: {}", estimate.name.text(),
                     dollars(estimate.bill.total()), advice);
}

}  // namespace

std::vector<Estimate> estimate_bills(const Config& config, const Preflight& flight,
                                     const Destination& destination,
                                     std::vector<Finding>& findings) {
  constexpr double kDear = 10;
  if (!destination.bills_queries()) return {};
  const auto notice = [&](const std::string& source, std::string text) {
    findings.push_back({Finding::Severity::kNotice, Fault::kConfig, source, std::move(text)});
  };
  std::map<TableName, std::pair<const TableSpec*, TableUsage>> tables;
  for (const Survey& survey : flight.sources) {
    if (survey.selection.desired.empty()) continue;
    try {
      for (const auto& [key, usage] :
           read_usage(survey, config.stream, destination.traits().between_rewrites)) {
        auto& [spec, sum] = tables[key.name];
        spec = &survey.selection.desired.at(key).spec;
        sum = {sum.rows + usage.rows, sum.bytes + usage.bytes, sum.changes + usage.changes,
               std::max(sum.copies, usage.copies), sum.searches + usage.searches};
      }
    } catch (const Error& error) {
      notice(survey.setup.source.name,
             fmt::format("its tables' bill cannot be estimated: {}", error.what()));
    }
  }
  std::vector<Estimate> estimates;
  for (const auto& [name, table] : tables) {
    const auto& [spec, usage] = table;
    estimates.push_back({name, usage, destination.estimate_bill(*spec, usage)});
  }
  std::ranges::stable_sort(estimates, std::greater(), [](const Estimate& estimate) {
    return std::pair(estimate.bill.total(), estimate.bill.one_scan);
  });
  for (const Estimate& estimate : estimates) {
    if (estimate.bill.total() >= kDear) notice("", dear_notice(estimate));
  }
  return estimates;
}

std::string bills_text(const std::vector<Estimate>& estimates, std::string_view lead) {
  constexpr std::size_t kListed = 20;
  if (estimates.empty()) return "";
  double total = 0;
  std::string lines;
  for (std::size_t at = 0; at < estimates.size(); ++at) {
    const auto& [name, usage, bill] = estimates[at];
    total += bill.total();
    if (at >= kListed) continue;
    lines += fmt::format(
        "{}  {}: {} ({}, {} a day){}\n", lead, observe::printable(name.text()),
        dollars(bill.total()), format_size(static_cast<std::uint64_t>(bill.bytes)),
        counted(std::llround(usage.changes), "change"),
        bill.queries_scan ? fmt::format(", and {} for each query", dollars(bill.one_scan)) : "");
  }
  if (estimates.size() > kListed) {
    lines += fmt::format("{}  and {} more, which --json lists\n", lead, estimates.size() - kListed);
  }
  return fmt::format("{}estimated bill for a day, at list prices and with no reader: {}\n{}", lead,
                     dollars(total), lines);
}

observe::Json estimate_json(const Estimate& estimate) {
  const TableBill& bill = estimate.bill;
  return {{"database", estimate.name.space},
          {"table", estimate.name.table},
          {"bytes", std::llround(bill.bytes)},
          {"changes_per_day", std::llround(estimate.usage.changes)},
          {"usd_per_day", bill.total()},
          {"usd_writing", bill.writing},
          {"usd_storage", bill.storage},
          {"usd_scanning", bill.scanning},
          {"usd_per_query", bill.queries_scan ? observe::Json(bill.one_scan) : observe::Json()}};
}

}  // namespace walferry::check
