#pragma once

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "status/status.h"

namespace walferry::observe {

// In the order of the enumerations.
constexpr std::array<std::string_view, 7> kSourceStates = {
    "connecting", "standby", "running", "paused", "failing", "stopped", "done"};
constexpr std::array<std::string_view, 10> kTableStates = {
    "waiting", "loading", "reloading", "streaming", "loaded",
    "failing", "skipped", "dropped",   "paused",    "stalled"};
constexpr std::array<std::string_view, 4> kActions = {"pause", "resume", "resync", "retype"};
static_assert(kSourceStates.size() == static_cast<std::size_t>(SourceState::kDone) + 1);
static_assert(kTableStates.size() == static_cast<std::size_t>(TableState::kStalled) + 1);
static_assert(kActions.size() == static_cast<std::size_t>(Order::Action::kRetype) + 1);

[[nodiscard]] inline std::string_view state_name(SourceState state) {
  return kSourceStates.at(static_cast<std::size_t>(state));
}

[[nodiscard]] inline std::string_view state_name(TableState state) {
  return kTableStates.at(static_cast<std::size_t>(state));
}

[[nodiscard]] inline std::string_view action_name(Order::Action action) {
  return kActions.at(static_cast<std::size_t>(action));
}

[[nodiscard]] inline bool is_loading(const TableStatus& table) {
  return table.state == TableState::kLoading || table.state == TableState::kReloading;
}

// How far back the source's `_snapshot` views are, at the most. None if it has no such view.
[[nodiscard]] inline std::optional<double> snapshot_age(const SourceStatus& source) {
  std::optional<double> oldest;
  for (const TableStatus& table : source.tables) {
    if (table.history && table.is_copied()) oldest = std::max(oldest, table.lag_seconds);
  }
  return oldest;
}

// From 0 to 1.
[[nodiscard]] inline double load_fraction(const TableStatus& table) {
  if (table.state == TableState::kStreaming || table.state == TableState::kLoaded) return 1;
  const bool is_held = table.state == TableState::kPaused || table.state == TableState::kStalled;
  if (table.pages_total == 0) return is_held && table.lag_seconds ? 1 : 0;
  return std::min(1.0,
                  static_cast<double>(table.pages_done) / static_cast<double>(table.pages_total));
}

// Empty unless the budget for small writes adds a second or more to the lag.
[[nodiscard]] inline std::string budget_notice(const WriteBudget& budget) {
  if (budget.wait_seconds < 1) return {};
  return fmt::format(
      "Changes wait up to {:.1f} s for the budget of {:.4g} inserts a second. A higher "
      "destination.inserts_per_second lowers that lag, and costs the destination more.",
      budget.wait_seconds, budget.inserts_per_second);
}

// Why changes cannot flow; empty when they can. A standby or a paused source is as it should be,
// and one table's trouble stays its own.
[[nodiscard]] inline std::vector<std::string> reasons_not_ready(const PipelineStatus& status) {
  std::vector<std::string> reasons;
  if (status.sources.empty()) reasons.emplace_back("walferry is starting");
  if (!status.destination_error.empty()) reasons.emplace_back("the destination does not answer");
  for (const SourceStatus& source : status.sources) {
    if (source.state == SourceState::kConnecting || source.state == SourceState::kFailing ||
        source.state == SourceState::kStopped) {
      reasons.push_back(fmt::format("source {} is {}", source.name, state_name(source.state)));
    } else if (source.state == SourceState::kStandby && !source.error.empty()) {
      reasons.push_back(fmt::format("source {} is held by a reader that is stuck", source.name));
    } else if (source.mending) {
      reasons.push_back(fmt::format("source {} is being loaded again after a gap", source.name));
    }
  }
  return reasons;
}

}  // namespace walferry::observe
