#pragma once

#include <vector>

#include "config/config.h"
#include "plan/desired_table.h"

// What sets the plan of a history apart from that of any other copy. No I/O.
namespace walferry {

// The settings to plan the copy with. It shows what the source had, and so keeps nothing else.
[[nodiscard]] TableConfig settings_for_history(TableConfig settings);

// Why a copy that is planned like this can have no history; empty if it can.
[[nodiscard]] std::string obstacle_to_history(const DesiredTable& desired, bool streams);

// Completes the plan from the table's own settings. Throws kConfig for those that cannot work.
void plan_history(const TableConfig& settings, DesiredTable& desired);

}  // namespace walferry
