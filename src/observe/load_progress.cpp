#include "observe/load_progress.h"

#include <fmt/core.h>
#include <utf8.h>

#include <algorithm>
#include <cmath>

#include "config/units.h"
#include "observe/health.h"
#include "observe/printable.h"

namespace walferry::observe {
namespace {

// Ranges finish in bursts, so rates are taken over this long.
constexpr std::chrono::seconds kRateWindow{15};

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
        report.what = printable(source.name) + " " + printable(table.source_table);
        load.counted = true;
        load.pages_total = table.pages_total;
      }
      if (!load.counted) {
        load.rows_before = table.rows_loaded;
        continue;
      }
      const auto pages = static_cast<double>(load.pages_total);
      pages_total += pages;
      sample.pages += is_loading(table) ? pages * load_fraction(table) : pages;
      report.rows += table.rows_loaded - std::min(load.rows_before, table.rows_loaded);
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
