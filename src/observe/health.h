#pragma once

#include <array>
#include <string>
#include <string_view>
#include <vector>

#include "status/status.h"

namespace walferry::observe {

// In the order of the enumerations.
constexpr std::array<std::string_view, 7> kSourceStates = {
    "connecting", "standby", "running", "paused", "failing", "stopped", "done"};
constexpr std::array<std::string_view, 8> kTableStates = {
    "waiting", "loading", "reloading", "streaming", "loaded", "failing", "skipped", "dropped"};

[[nodiscard]] std::string_view state_name(SourceState state);
[[nodiscard]] std::string_view state_name(TableState state);

[[nodiscard]] bool is_loading(const TableStatus& table);
// From 0 to 1.
[[nodiscard]] double load_fraction(const TableStatus& table);

// Why changes cannot flow; empty when they can. A standby or a paused source is as it should be,
// and one table's trouble stays its own.
[[nodiscard]] std::vector<std::string> reasons_not_ready(const PipelineStatus& status);

}  // namespace walferry::observe
