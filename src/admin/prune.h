#pragma once

#include <string>
#include <vector>

#include "config/config.h"
#include "destination/destination.h"
#include "plan/selection.h"
#include "state/record.h"

// Clears away the copies that no table feeds any more.
namespace walferry::admin {

struct Leftover {
  TableRecord record;
  // Its source table is gone. Otherwise that is no longer selected, or has another copy now.
  bool dropped = false;
  // The union views that would fail without it.
  std::vector<ViewMembership> views;
};

// Changes nothing. Throws kConfig unless the database is the one that the copies were made from.
[[nodiscard]] std::vector<Leftover> find_leftovers(const Config& config, const SourceSetup& setup,
                                                   StateStorage& destination);

// Drops their tables and views, and returns once their records are gone. A walferry that is running
// does the latter itself, when it finds the tables gone.
void prune(const Config& config, const SourceSetup& setup, const std::vector<Leftover>& leftovers,
           Destination& destination);

}  // namespace walferry::admin
