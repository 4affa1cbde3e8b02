#pragma once

#include <fmt/core.h>

#include <algorithm>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "postgres/replication/slot.h"
#include "state/ack_tracker.h"
#include "state/record.h"

// Whether a server can continue from a checkpoint. Each check throws Gap where not. No I/O.
namespace walferry {

// `sign` is what shows that the source's log has gone back.
[[nodiscard]] inline Gap restored(const std::string& sign) {
  return {Gap::Kind::kForked,
          sign + "; it may have been restored from a backup or a disk snapshot"};
}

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
// Moves the checkpoint to where an idle walferry has left the slot, if one has.
void follow_idle_slot(Checkpoint& checkpoint, const postgres::Slot& slot);
void check_slot(const std::optional<Checkpoint>& checkpoint, const std::string& name,
                const std::optional<postgres::Slot>& slot);

// A server restored from a disk snapshot keeps its identifier and timeline, and its slot is merely
// behind, as after a crash. What tells them apart is whether the slot replays the commits that we
// know. Throws Gap where it does not.
class ReplayCheck {
 public:
  // `last_seen` is a commit that this process received earlier, perhaps past the checkpoint.
  ReplayCheck(const Position& checkpoint, Lsn slot_position,
              const std::optional<postgres::Commit>& last_seen,
              const std::optional<UnprovenCommit>& unproven = std::nullopt)
      : checkpoint_(checkpoint), reached_(slot_position), unproven_(unproven) {
    if (last_seen && last_seen->lsn >= checkpoint.lsn) expected_.push_back(*last_seen);
    if (checkpoint.last_commit && checkpoint.last_commit->lsn >= slot_position) {
      expected_.push_back(*checkpoint.last_commit);
    }
  }

  // For each commit that changed a published table.
  void saw(const postgres::Commit& commit) {
    const Lsn last = checkpoint_.last_commit ? checkpoint_.last_commit->lsn : 0;
    const Lsn known = checkpoint_.idle_from == 0 ? checkpoint_.lsn : checkpoint_.idle_from;
    if (commit.lsn > last && commit.lsn < known) forked(commit.lsn);
    if (unproven_ && commit.lsn == unproven_->lsn) {
      if (commit.time > unproven_->latest_time) forked(commit.lsn);
      unproven_.reset();
    }
    if (expected_.empty() || commit.lsn < expected_.back().lsn) return;
    if (commit != expected_.back()) forked(expected_.back().lsn);
    expected_.pop_back();
  }

  // The server has sent every commit below `lsn`.
  void reached(Lsn lsn) {
    if (!expected_.empty() && lsn > expected_.back().lsn) forked(expected_.back().lsn);
    if (unproven_ && lsn > unproven_->lsn) forked(unproven_->lsn);
    reached_ = std::max(reached_, lsn);
  }
  // Until then the slot must not be moved: that would skip the evidence.
  [[nodiscard]] bool passed() const {
    return expected_.empty() && !unproven_ && reached_ >= checkpoint_.lsn;
  }

  [[noreturn]] static void forked(Lsn lsn) {
    throw restored(
        fmt::format("the source's log at {} is not the one that was replicated", format_lsn(lsn)));
  }

 private:
  Position checkpoint_;
  Lsn reached_;
  std::vector<postgres::Commit> expected_;  // The next one last.
  std::optional<UnprovenCommit> unproven_;
};

}  // namespace walferry
