#pragma once

#include <optional>
#include <string>
#include <vector>

#include "check/preflight.h"
#include "postgres/replication/slot.h"

namespace walferry::check {

struct KnownGap {
  std::string text;  // With what to do.
  bool mends_itself = false;
};

// The gap that the record and the slot show, if any. A slot that is being read has moved on since
// the record was fetched, and tells nothing.
[[nodiscard]] std::optional<KnownGap> known_gap(const SourceSetup& setup,
                                                const SourceRecord& record,
                                                const std::optional<postgres::Slot>& slot);

// Warnings of slots that an earlier configuration has left to fill their servers' disks: those in
// the sources' databases that nothing reads, and those that only the stored progress still names.
[[nodiscard]] std::vector<std::string> leftover_slots(const Config& config, const Preflight& seen,
                                                      StateStorage* destination);

}  // namespace walferry::check
