#include "observe/terminal.h"

#include <fmt/format.h>
#include <utf8.h>

#include <algorithm>
#include <cmath>
#include <vector>

#include "config/units.h"
#include "config/words.h"
#include "observe/health.h"
#include "observe/printable.h"

namespace walferry::observe {
namespace {

using Row = std::vector<std::string>;

// Ranges finish in bursts, so rates are taken over this long.
constexpr std::chrono::seconds kRateWindow{15};

std::size_t characters(const std::string& text) {
  return utf8::distance(text.begin(), text.end());
}

// `alignments` has < or > for each column.
std::string columns(const std::vector<Row>& rows, std::string_view alignments) {
  std::vector<std::size_t> widths(alignments.size());
  for (const Row& row : rows) {
    for (std::size_t i = 0; i < row.size(); ++i)
      widths[i] = std::max(widths[i], characters(row[i]));
  }
  std::string text;
  for (const Row& row : rows) {
    for (std::size_t i = 0; i < row.size(); ++i) {
      const std::string gap(widths[i] - characters(row[i]), ' ');
      text += (alignments[i] == '<' ? row[i] + gap : gap + row[i]) + "  ";
    }
    text.erase(text.find_last_not_of(' ') + 1).push_back('\n');
  }
  return text;
}

std::string slot_text(const SlotStatus& slot) {
  std::string text = slot.active ? "active" : "inactive";
  if (slot.wal_status != "reserved" && !slot.wal_status.empty()) {
    text += ", WAL " + printable(slot.wal_status);
  }
  if (slot.safe_wal_size) {
    text += ", " + format_size(std::max<std::int64_t>(*slot.safe_wal_size, 0)) + " to spare";
  }
  if (slot.seconds_until_lost) text += ", lost in " + format_seconds(*slot.seconds_until_lost);
  return text;
}

std::string lag_text(std::optional<double> seconds) {
  return seconds ? format_seconds(*seconds) : "unknown";
}

Row source_row(const SourceStatus& source) {
  Row row = {printable(source.name),
             std::string(state_name(source.state)),
             lag_text(source.lag_seconds),
             "-",
             "-",
             source.slot ? "none" : "unknown"};
  if (source.slot && source.slot->exists) {
    row[3] = format_size(source.slot->retained_bytes);
    row[4] = format_size(source.slot->bytes_behind);
    row[5] = slot_text(*source.slot);
  }
  return row;
}

Row table_row(const SourceStatus& source, const TableStatus& table) {
  std::string state(state_name(table.state));
  if (is_loading(table)) state += fmt::format(" {}%", static_cast<int>(load_fraction(table) * 100));
  return {printable(source.name),
          printable(table.source_table),
          printable(table.destination_table),
          state,
          std::string(table.method ? method_name(*table.method) : "-"),
          table.is_copied() ? lag_text(table.lag_seconds) : "-",
          format_count(table.rows_loaded),
          format_count(table.rows_pulled),
          format_count(table.rows_pushed),
          format_count(table.altered_values)};
}

// A history's line has the source table's name too, so this tells the two apart.
std::string subject_of(const SourceStatus& source, const TableStatus& table) {
  return fmt::format("{} {}{}", printable(source.name), printable(table.source_table),
                     table.history ? " (history)" : "");
}

std::string error_text(const std::string& subject, std::string_view error) {
  std::string text;
  while (!error.empty()) {
    text += (text.empty() ? subject + ": " : "    ") + printable(take_until(error, "\n")) + "\n";
  }
  return text;
}

// For a table that something of its own has held up for a while, with no error to say so.
std::string delay_text(const SourceStatus& source, const TableStatus& table) {
  constexpr double kNotableSeconds = 10;
  const bool told = table.state == TableState::kFailing || table.state == TableState::kPaused ||
                    table.state == TableState::kStalled;
  if (told || table.behind.empty() || table.lag_seconds.value_or(0) < kNotableSeconds) return {};
  return error_text(subject_of(source, table),
                    fmt::format("{} behind, as {}", lag_text(table.lag_seconds), table.behind));
}

std::string figures(const LoadProgress::Report& report) {
  std::string text = fmt::format("{}%, {} rows, {} rows/s", static_cast<int>(report.fraction * 100),
                                 format_count(report.rows),
                                 format_count(static_cast<std::uint64_t>(report.rows_per_second)));
  if (report.seconds_left) {
    text += fmt::format(", {} left", format_seconds(std::ceil(*report.seconds_left)));
  }
  return text;
}

}  // namespace

std::string status_text(const PipelineStatus& status) {
  std::vector<Row> sources = {{"SOURCE", "STATE", "LAG", "WAL RETAINED", "BEHIND", "SLOT"}};
  std::vector<Row> tables = {{"SOURCE", "TABLE", "DESTINATION", "STATE", "METHOD", "LAG", "LOADED",
                              "PULLED", "PUSHED", "ALTERED"}};
  std::string errors = error_text("destination", status.destination_error);
  // An outage of the destination is told once, and not again for each source and table.
  const auto add_error = [&](const std::string& subject, const std::string& error) {
    if (!status.destination_error.empty() && error.ends_with(status.destination_error)) return;
    errors += error_text(subject, error);
  };
  std::string snapshots;
  for (const SourceStatus& source : status.sources) {
    sources.push_back(source_row(source));
    if (const std::optional<double> age = snapshot_age(source)) {
      snapshots +=
          fmt::format("Snapshot of {}: {} old\n", printable(source.name), format_seconds(*age));
    }
    add_error(printable(source.name), source.error);
    for (const TableStatus& table : source.tables) {
      tables.push_back(table_row(source, table));
      add_error(subject_of(source, table), table.error);
      errors += error_text(subject_of(source, table), table.snapshot_note);
      errors += delay_text(source, table);
    }
    for (const Order& order : source.queued) {
      errors += fmt::format("{}: queued: {}{}\n", printable(source.name), action_name(order.action),
                            order.table ? " " + printable(*order.table) : "");
    }
    errors += error_text(printable(source.name), printable(not_copied_summary(source.not_copied)));
  }
  std::string text = columns(sources, "<<>>><");
  if (tables.size() > 1) text += "\n" + columns(tables, "<<<<<>>>>>");
  text += "\nDestination: " + printable(status.destination) + "\n" + snapshots;
  if (const std::string notice = budget_notice(status.budget); !notice.empty())
    text += notice + "\n";
  return errors.empty() ? text : text + "\n" + errors;
}

std::string LoadProgress::Report::line() const {
  return fmt::format("loading {}: {}", what, figures(*this));
}

std::string LoadProgress::Report::bar(std::size_t width) const {
  constexpr std::size_t kCells = 20;
  const auto filled = static_cast<std::size_t>(fraction * kCells);
  std::string text = fmt::format("[{}{}] {}  {}", std::string(filled, '#'),
                                 std::string(kCells - filled, '.'), figures(*this), what);
  // A line that wraps could not be erased. No character is wider than it has bytes.
  if (text.size() >= width) text.resize(std::max<std::size_t>(width, 1) - 1);
  return text.substr(0, utf8::find_invalid(text));
}

std::optional<LoadProgress::Report> LoadProgress::update(std::chrono::steady_clock::time_point now,
                                                         const PipelineStatus& status) {
  Report report;
  Sample sample{now};
  double pages_total = 0;
  std::size_t loading = 0;
  std::size_t waiting = 0;
  for (const SourceStatus& source : status.sources) {
    for (const TableStatus& table : source.tables) {
      Load& load = loads_[{source.name, table.source_table, table.destination_table}];
      if (table.state == TableState::kWaiting) ++waiting;
      if (is_loading(table)) {
        ++loading;
        report.what = subject_of(source, table);
        load.counted = true;
        load.pages_total = table.pages_total;
      }
      // One that starts over waits for its turn again.
      if (!load.counted || table.state == TableState::kWaiting) continue;
      const auto pages = static_cast<double>(load.pages_total);
      pages_total += pages;
      sample.pages += is_loading(table) ? pages * load_fraction(table) : pages;
      report.rows += table.load_rows;
    }
  }
  if (loading == 0) {
    if (!samples_.empty() && waiting == 0) *this = {};
    return std::nullopt;
  }
  if (loading + waiting > 1) report.what = fmt::format("{} tables", loading);
  if (waiting > 0) report.what += fmt::format(" ({} more waiting)", waiting);
  sample.rows = static_cast<double>(report.rows);
  estimate(sample, pages_total, report);
  return report;
}

void LoadProgress::estimate(const Sample& now, double pages_total, Report& report) {
  if (!samples_.empty() && now.rows < samples_.back().rows) samples_.clear();
  samples_.push_back(now);
  while (samples_.size() > 2 && now.at - samples_.front().at > kRateWindow) samples_.pop_front();
  if (pages_total > 0) report.fraction = now.pages / pages_total;
  const Sample& first = samples_.front();
  const double seconds = std::chrono::duration<double>(now.at - first.at).count();
  if (seconds <= 0) return;
  report.rows_per_second = std::max(0.0, now.rows - first.rows) / seconds;
  if (now.pages > first.pages) {
    report.seconds_left = (pages_total - now.pages) * seconds / (now.pages - first.pages);
  }
}

}  // namespace walferry::observe
