#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <optional>

#include "write/table_channel.h"
#include "stream/routes.h"
#include "plan/selection.h"
#include "pipeline/services.h"
#include "postgres/catalog/server.h"

namespace walferry {

// What a session lends to its tables. Only its control thread uses it.
struct Context {
  Services& services;
  const SourceSetup& setup;
  std::shared_ptr<SourceLink> link;
  RouteTable& routes;
  postgres::Connection& source;
  // Stores every changed state, having made sure that this is still the active process.
  std::function<void()> save;
  // Whether changes may have gone by that no route took.
  bool streaming = false;
  // The source was a standby when the session began.
  bool standby = false;
  // As in Checkpoint; a table that vanishes from the destination sets it too.
  bool mending = false;
};

// One round of the control thread over its tables.
struct Turn {
  Clock::time_point now = Clock::now();
  Lsn checkpoint = 0;
  // When the last look at the catalog began.
  Clock::time_point looked_at;
  // How many more loads may begin.
  std::size_t load_slots = 0;
  // Read at most once for all tables, and again after a load has chosen its position.
  std::optional<postgres::Writers> writers;
  // When a table that is not in trouble last stored changes.
  Clock::time_point last_stored;

  // Some table waits for a thing that rings no bell.
  bool again_soon = false;
  bool wants_look = false;
  bool destination_away = false;
};

}  // namespace walferry
