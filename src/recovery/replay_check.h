#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "state/ack_tracker.h"
#include "state/record.h"

namespace walferry {

// A server restored from a disk snapshot keeps its identifier and timeline, and its slot is merely
// behind, as after a crash. What tells them apart is whether the slot replays the commits that we
// know. Throws Gap where it does not.
class ReplayCheck {
 public:
  // `last_seen` is a commit that this process received earlier, perhaps past the checkpoint.
  ReplayCheck(const Position& checkpoint, Lsn slot_position,
              const std::optional<postgres::Commit>& last_seen,
              const std::optional<UnprovenCommit>& unproven = std::nullopt);

  // For each commit that changed a published table.
  void saw(const postgres::Commit& commit);
  // The server has sent every commit below `lsn`.
  void reached(Lsn lsn);
  // Until then the slot must not be moved: that would skip the evidence.
  [[nodiscard]] bool passed() const {
    return expected_.empty() && !unproven_ && reached_ >= checkpoint_.lsn;
  }

 private:
  Position checkpoint_;
  Lsn reached_;
  std::vector<postgres::Commit> expected_;  // The next one last.
  std::optional<UnprovenCommit> unproven_;
};

}  // namespace walferry
