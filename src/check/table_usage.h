#pragma once

#include <chrono>
#include <map>

#include "check/preflight.h"
#include "destination/bill.h"

namespace walferry::check {

// For each of the survey's copies, from statistics alone, so it reads and locks no table.
// `between_rewrites` is as in Destination::Traits.
[[nodiscard]] std::map<TableKey, TableUsage> read_usage(const Survey& survey,
                                                        const StreamConfig& stream,
                                                        std::chrono::seconds between_rewrites);

}  // namespace walferry::check
