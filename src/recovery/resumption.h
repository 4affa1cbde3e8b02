#pragma once

#include <functional>
#include <optional>

#include "plan/selection.h"
#include "postgres/client/connection.h"
#include "recovery/lock_holder.h"
#include "state/state_store.h"

namespace walferry {

struct Resumption {
  Lsn slot_position = 0;
  // The slot is new, and every table is stale.
  bool afresh = false;
};

// Brings the slot, the publication and the stored record to where streaming can start, and leaves
// the record with a checkpoint. At a gap it starts afresh if that is allowed, and otherwise
// records the gap and throws it. `patience` is called while the new slot waits for transactions.
// `last_seen` is the newest commit that this process has received.
[[nodiscard]] Resumption resume(const SourceSetup& setup, postgres::Connection& source,
                                LockHolder& replication, StateStore& store,
                                Destination& destination,
                                const std::optional<postgres::Commit>& last_seen,
                                const std::function<void()>& patience);

// Does what it can to make the gap known to later runs.
void record_gap(const SourceSetup& setup, StateStore& store, const Gap& gap);

}  // namespace walferry
