#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "destination/history_store.h"
#include "state/record.h"
#include "sync/table/routed_channel.h"
#include "sync/tick.h"

namespace walferry {

// One history's part in the rounds of Snapshots: what to seal next, and what to announce. It works
// on the record of its TableSync, which takes the actions. No I/O.
//
// Each method that returns a bool says whether the record has to be stored again.
class HistorySealer {
 public:
  explicit HistorySealer(TableRecord& record) : record_(record) {}

  // For another table, which has no versions that the record knows of.
  void start_afresh();
  bool add_ending(Ending ending);

  // Whether the copy is exact at the goal, once the stream has been stored that far.
  [[nodiscard]] bool can_reach(const SnapshotGoal& goal) const;
  [[nodiscard]] bool has_reached(const SnapshotGoal& goal) const {
    return history_.sealed >= position_of(goal);
  }
  // The goal to work towards. Rounds go on without a table that is left out, and behind a stream
  // that lags it would never get to the latest.
  [[nodiscard]] const SnapshotGoal& choose(const SnapshotGoal& latest);
  // The next step towards a goal that it can reach. None if no row has changed, so that `pass`
  // takes it there.
  [[nodiscard]] std::optional<action::SealVersions> next_seal(const SnapshotGoal& goal,
                                                              const TableChannel& channel,
                                                              const TargetPtr& target) const;
  bool pass(const SnapshotGoal& goal, bool idle);
  bool sealed(const action::SealVersions& seal, const Outcome& outcome);
  // Whether `pass` has moved on since the record was last to be stored.
  [[nodiscard]] bool has_passed() const { return stored_time_ != history_.sealed_at; }
  // Whatever a seal that is under way has done, the next one starts over.
  void interrupt() { unfinished_.reset(); }

  // Gives up the oldest moments, a tenth of `retention` at a time.
  bool age(Retention retention);
  // Whether it may keep a version that has ended, so that there is something left to give up.
  [[nodiscard]] bool has_past() const { return history_.kept_from <= changed_at_; }
  // Once that has been announced.
  [[nodiscard]] std::optional<action::Expire> take_expiry(const TargetPtr& target);

  // `followed` says that it has missed nothing since it was last sealed, as far as is known.
  [[nodiscard]] AnnouncedTable entry(bool followed) const;
  // `table` is what readers have now. `shown_at` is set if they also have it in a new snapshot.
  bool announced(const AnnouncedTable& table,
                 std::optional<std::chrono::system_clock::time_point> shown_at, bool left_out);

  // It has kept the snapshot back, and so readers need another round.
  void owe_round() { announced_ = false; }
  // Its last load has been sealed, and that has been announced in this session.
  [[nodiscard]] bool is_announced() const { return announced_ && history_.baselines.empty(); }
  [[nodiscard]] std::optional<std::chrono::system_clock::time_point> shown_at() const {
    return shown_at_;
  }
  void forget_age() { shown_at_.reset(); }

 private:
  [[nodiscard]] std::uint64_t position_of(const SnapshotGoal& goal) const {
    return Version::at(record_.epoch, goal.position).commit;
  }

  TableRecord& record_;
  HistoryRecord& history_ = record_.history;
  std::optional<SnapshotGoal> chosen_;
  std::optional<action::SealVersions> unfinished_;
  // Where the last seal that was really made ended. Before the first of a session, an earlier one
  // may have left rows of which the channel knows nothing.
  std::optional<std::uint64_t> last_seal_;
  Moment stored_time_ = history_.sealed_at;
  // No version has ended after this.
  Moment changed_at_ = history_.sealed_at;
  bool announced_ = false;
  bool aged_ = false;
  std::optional<action::Expire> expiry_;
  std::optional<std::chrono::system_clock::time_point> shown_at_;
};

}  // namespace walferry
