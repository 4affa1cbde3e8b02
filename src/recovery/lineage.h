#pragma once

#include <functional>
#include <optional>
#include <string>

#include "postgres/replication/slot.h"
#include "state/record.h"

// Whether a server can continue from a checkpoint. Each check throws Gap where not. No I/O.
namespace walferry {

// These are asked only after a change of timeline.
struct HistoryQuestions {
  // Where the server's history left the checkpoint's timeline.
  std::function<std::optional<Lsn>()> fork_point;
  // The highest commit that is in the destination, which may be past the checkpoint.
  std::function<Lsn()> newest_stored;
};

// How far the log must reach, if it has all that was replicated.
[[nodiscard]] Lsn replicated_up_to(const Checkpoint& checkpoint);
// Whether positions can be compared with the point where the timeline changed. A standby's stream
// goes on into a new timeline without a word, so its checkpoint may name an earlier one.
[[nodiscard]] bool timeline_is_exact(const Checkpoint& checkpoint);

void check_history(const Checkpoint& checkpoint, const postgres::Identity& server,
                   const HistoryQuestions& ask);
// A load reads what the stream has not replayed, or never will. `recovered_up_to` is asked only
// after a restart.
void check_recovery(const Checkpoint& checkpoint, const postgres::Identity& server,
                    const std::function<std::optional<Lsn>()>& recovered_up_to);
void check_slot(const std::optional<Checkpoint>& checkpoint, const std::string& name,
                const std::optional<postgres::Slot>& slot);

}  // namespace walferry
