#include "recovery/replay_check.h"

#include <fmt/core.h>

#include <algorithm>

#include "state/gap.h"

namespace walferry {
namespace {

[[noreturn]] void forked(Lsn lsn) {
  throw Gap(Gap::Kind::kForked,
            fmt::format("the source's log at {} is not the one that was replicated; it may have "
                        "been restored from a backup or a disk snapshot",
                        format_lsn(lsn)));
}

}  // namespace

ReplayCheck::ReplayCheck(const Position& checkpoint, Lsn slot_position,
                         const std::optional<postgres::Commit>& last_seen,
                         const std::optional<UnprovenCommit>& unproven)
    : checkpoint_(checkpoint), reached_(slot_position), unproven_(unproven) {
  if (last_seen && last_seen->lsn >= checkpoint.lsn) expected_.push_back(*last_seen);
  if (checkpoint.last_commit && checkpoint.last_commit->lsn >= slot_position) {
    expected_.push_back(*checkpoint.last_commit);
  }
}

void ReplayCheck::saw(const postgres::Commit& commit) {
  const Lsn last = checkpoint_.last_commit ? checkpoint_.last_commit->lsn : 0;
  if (commit.lsn > last && commit.lsn < checkpoint_.lsn) forked(commit.lsn);
  if (unproven_ && commit.lsn == unproven_->lsn) {
    if (commit.time > unproven_->latest_time) forked(commit.lsn);
    unproven_.reset();
  }
  if (expected_.empty() || commit.lsn < expected_.back().lsn) return;
  if (commit != expected_.back()) forked(expected_.back().lsn);
  expected_.pop_back();
}

void ReplayCheck::reached(Lsn lsn) {
  if (!expected_.empty() && lsn > expected_.back().lsn) forked(expected_.back().lsn);
  if (unproven_ && lsn > unproven_->lsn) forked(unproven_->lsn);
  reached_ = std::max(reached_, lsn);
}

}  // namespace walferry
