#pragma once

#include <future>

#include "base/log.h"
#include "sync/table/routed_channel.h"

namespace walferry {

// Removes from one table what readers no longer need: rows below the floor, old delete markers, a
// multiset's cancelled rows, and the overlay's rows that have been written. All can be slow, and no
// DDL waits for them. No I/O.
class TableGc {
 public:
  // Returns whether the rows below `floor` are gone. Throws what the last try failed with.
  [[nodiscard]] bool sweep(Tick& tick, const TargetPtr& target, Version floor) {
    if (is_ready(sweep_)) {
      sweep_.get();
      if (!sweep_outdated_) return true;
    }
    if (!sweep_.valid()) {
      sweep_outdated_ = false;
      sweep_ = tick.start(action::Sweep{target, floor});
    }
    return false;
  }

  // There is more to remove than a sweep that is under way knows of.
  void sweep_again() { sweep_outdated_ = true; }
  // Nothing below `horizon` can be sent again.
  void purge(Tick& tick, const TargetPtr& target, Version horizon, std::chrono::seconds age) {
    try {
      if (is_ready(purge_)) {
        purge_.get();
        purged_at_ = purging_at_;
      }
    } catch (const Error& error) {
      log::warn("cannot purge the delete markers of {}: {}", target->spec().name.text(),
                error.what());
    }
    if (purge_.valid() || tick.now < next_purge_) return;
    // By then the last marker was old enough, whichever way its time was rounded.
    if (tick.idle_since && purged_at_ > *tick.idle_since + age + std::chrono::seconds(1)) return;
    purging_at_ = tick.now;
    next_purge_ =
        tick.now + std::clamp(age / 2, std::chrono::seconds(1), std::chrono::seconds(3600));
    purge_ = tick.start(action::Purge{target, horizon, age});
  }

  // For a record with no load and no TRUNCATE under way. Tries are at least `spacing` apart.
  void delete_cancelled(Tick& tick, const RoutedChannel& channel, const TargetPtr& target,
                        const TableRecord& record, std::chrono::seconds spacing) {
    constexpr int kRestPerWork = 9;
    try {
      if (is_ready(cancelling_)) {
        const Outcome outcome = cancelling_.get();
        if (!outcome.interrupted) cancelled_below_ = cancelling_below_;
        next_cancelling_ = std::max(next_cancelling_, tick.now + (kRestPerWork * outcome.took));
      }
    } catch (const Error& error) {
      log::warn("cannot delete the cancelled rows of {}: {}", target->spec().name.text(),
                error.what());
    }
    // At first nothing is known of what an earlier session has left.
    if (cancelling_.valid() || tick.now < next_cancelling_ || tick.checkpoint == cancelled_below_ ||
        channel.get()->last_removal < cancelled_below_) {
      return;
    }
    next_cancelling_ = tick.now + spacing;
    cancelling_below_ = tick.checkpoint;
    cancelling_ = tick.start(action::DeleteCancelled{channel.get(), target, record.floor,
                                                     Version::at(record.epoch, tick.checkpoint)});
  }

  void trim(Tick& tick, const RoutedChannel& channel, const TargetPtr& target,
            const TableRecord& record) {
    OverlayShare& overlay = channel.get()->overlay;
    try {
      if (is_ready(trim_)) {
        trim_.get();
        overlay.trimmed(trimming_below_);
      }
    } catch (const Error& error) {
      log::debug("cannot trim the overlay of {}: {}", target->spec().name.text(), error.what());
    }
    if (trim_.valid() || tick.now < next_trim_ || overlay.empty()) return;
    next_trim_ = tick.now + std::chrono::milliseconds(500);
    trimming_below_ = Version::at(record.epoch, channel.stored_below());
    if (!overlay.has_rows_below(trimming_below_)) return;
    // A reload has dropped older changes unwritten. Readers need them until the floor has risen.
    Version from = record.unexposed ? record.floor : Version{};
    if (record.loads_whole()) from = record.load->version;
    trim_ = tick.start(action::Trim{target, from, trimming_below_});
  }

 private:
  std::future<Outcome> sweep_;
  bool sweep_outdated_ = false;
  std::future<Outcome> purge_;
  Clock::time_point next_purge_;
  // When the last purge began, and the last that has succeeded.
  Clock::time_point purging_at_;
  Clock::time_point purged_at_;
  std::future<Outcome> cancelling_;
  Lsn cancelling_below_ = 0;
  Lsn cancelled_below_ = 0;
  Clock::time_point next_cancelling_;
  std::future<Outcome> trim_;
  Version trimming_below_;
  Clock::time_point next_trim_;
};

}  // namespace walferry
