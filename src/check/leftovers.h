#pragma once

#include <string>
#include <vector>

#include "check/preflight.h"

namespace walferry {

// Warnings of slots that an earlier configuration has left to fill their servers' disks: those in
// the sources' databases that nothing reads, and those that only the stored progress still names.
[[nodiscard]] std::vector<std::string> leftover_slots(const Config& config, const Preflight& seen,
                                                      StateStorage* destination);

}  // namespace walferry
