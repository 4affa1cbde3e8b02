#pragma once

#include <optional>
#include <string>

#include "plan/selection.h"
#include "postgres/replication/slot.h"
#include "state/record.h"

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

}  // namespace walferry::check
