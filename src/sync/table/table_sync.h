#pragma once

#include <future>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/log.h"
#include "sync/table/change_watch.h"
#include "sync/table/history_sealer.h"
#include "sync/table/hold_policy.h"
#include "sync/table/load_run.h"
#include "sync/table/routed_channel.h"
#include "sync/table/table_gc.h"

namespace walferry {

// With --once, how long a table may be refused before that is the result.
constexpr std::chrono::seconds kOncePatience{3};

// The life of one copy of one source table, as a state machine with no I/O.
//
// Events change its record (table_events.cpp). The record decides the phase, and each `step` asks
// for the action that the phase needs, or takes its outcome (table_sync.cpp and table_loads.cpp). A
// changed record is stored no later than the next checkpoint, and before any DDL that follows from
// it. So after a crash either a decision is there, or the changes that led to it come again.
class TableSync {
 public:
  // The first of these that applies is the table's phase.
  enum class Phase : std::uint8_t {
    kStopped,      // It has missed changes, and is not wanted or not published.
    kCreating,     // It has missed changes, and needs a table to load into.
    kPositioning,  // It has its route, and needs a position to load at.
    kAltering,     // The destination's columns are behind the record's.
    kOpening,      // Its table has to be found again, as after a restart.
    kExposing,     // Readers are to get a higher floor, or a table that has been loaded.
    kLoading,      // The whole table, or some leaves; see LoadRun.
    kStreaming,
  };

  // How a history stands to the tick's goal.
  struct Standing {
    enum class Progress : std::uint8_t {
      kSealing,
      kSealed,
      kReloading,  // It cannot get there, and readers count on it.
      kLeftOut,
    };
    Progress progress = Progress::kSealing;
    // Why it is left out.
    std::string reason;
    AnnouncedTable entry;
    std::uint64_t position = 0;
  };

  TableSync(Context& context, TableRecord record);

  // `position` is above every change that the catalog showed. `obstacle` is why the table cannot be
  // published, if that is known.
  void want(std::shared_ptr<const DesiredTable> desired, Lsn position, const std::string& obstacle);
  // For a new copy: its source table has had that one, under another name.
  void succeed(const TableSync& former) { former_ = former.ref(former.record_.spec); }
  // The table is gone or no longer selected. Its changes below `position` still arrive; with 0,
  // nothing more is written.
  void retire(const std::string& reason, Lsn position);
  // It cannot be copied as things are.
  void refuse(const std::string& reason);
  // Changes flow on until the load begins, where they can. Those below `position` need not fit.
  void reload(const std::string& reason, Lsn position = 0);
  // A reload that a person has asked for.
  void resync();
  // Reloads it with native types, unless it has them.
  void retype();
  // For one that a look has not explained.
  void mismatch(const SchemaMismatch& mismatch);
  void truncate(Version version, Moment time);
  void forget_layouts(Lsn checkpoint);
  // Has it look whether its destination table and views are still as it left them.
  void recheck() { recheck_due_ = true; }

  // For every table of a source, before any of them takes its `step`.
  void count(Tick& tick) const;
  void step(Tick& tick);
  // The leaves whose write counts it needs.
  void add_watched(std::set<postgres::Oid>& leaves) const;

  // For Snapshots (table_history.cpp). The others are only for a table that `has_history`.
  [[nodiscard]] bool has_history() const {
    return record_.spec.history != 0 && !record_.target_id.empty();
  }
  // A load has ended that this goal is too early for.
  [[nodiscard]] bool needs_later_goal(const std::optional<SnapshotGoal>& goal) const {
    return phase() == Phase::kStreaming && (!goal || !sealer_.can_reach(*goal));
  }
  // Readers lack something that only a new round gives them.
  [[nodiscard]] bool awaits_round(const std::optional<SnapshotGoal>& goal) const;
  [[nodiscard]] Standing standing(Tick& tick) const;
  // `held_by` names the table that has kept the snapshot from moving to `goal`, if one has.
  void announced(const Standing& standing, const SnapshotGoal& goal, const std::string& held_by);
  void unannounced(const Error& error);
  void wind_down();
  // From a record that has had the same destination table.
  void inherit(HistoryRecord history);

  [[nodiscard]] bool dirty() const { return revision_ != saved_revision_; }
  // Before each save, once the checkpoint to go with it is settled.
  void note_insert_sum();
  // The record to store, if it is dirty; `saved` says that it has been.
  [[nodiscard]] TableRecord begin_save();
  void saved() { saved_revision_ = saving_revision_; }

  [[nodiscard]] Phase phase() const;
  [[nodiscard]] const TableRecord& record() const { return record_; }
  [[nodiscard]] const TableChannel* channel() const {
    return channel_ ? channel_->get().get() : nullptr;
  }
  // It is to be streamed and not loaded, and so must not miss the first change.
  [[nodiscard]] bool awaits_first_route() const {
    return record_.stale && desired_ && !needs_load();
  }
  // No table feeds it any more, and its last changes are stored.
  [[nodiscard]] bool is_retired() const { return retire_at_ && record_.stale; }
  // Its destination table is gone too, so nothing is left to know of it.
  [[nodiscard]] bool is_pruned() const { return is_retired() && pruned_; }
  // Readers wait for no load.
  [[nodiscard]] bool complete() const;
  // Nothing is left to do but stream.
  [[nodiscard]] bool settled() const;
  [[nodiscard]] std::optional<Trouble> trouble() const;

 private:
  void follow_desired();
  void follow_desired_while_stale();
  // A reload before which nothing more is written.
  void invalidate(const std::string& reason);
  void go_stale(const std::string& reason);
  void raise_floor(Version floor);
  void route();
  void watch_channel(Tick& tick);
  void hold(Tick& tick);

  void advance(Tick& tick);
  void create(Tick& tick);
  void stashed(const Target& stash);
  void drop_spent_stash();
  void position(Tick& tick);
  void alter();
  void load(Tick& tick);
  void begin_load(bool whole, const Observation& seen);
  void end_load();
  void settle_checksum(const LoadState& load);
  void rest();
  void maintain(Tick& tick);
  void keep_history(Tick& tick);
  void sealed(Tick& tick, const action::SealVersions& seal, const Outcome& outcome);
  [[nodiscard]] bool may_join_unions();
  void plan(Action action, bool after_save);
  void take_outcome(Tick& tick);
  // Returns whether the action is to be tried again.
  [[nodiscard]] bool failed(const Action& action, const Error& error);
  void created(const action::Create& create, const Outcome& outcome);
  void altered(const action::Alter& alter, const Outcome& outcome);
  void opened(Tick& tick, const Outcome& outcome);
  void use_target(TargetPtr target);
  void open_channel();

  void note_failure(const Error& error, Tick& tick);
  [[nodiscard]] bool is_saved(Tick& tick, std::uint64_t revision) const;
  [[nodiscard]] bool published() const { return desired_->published || !context_.setup.streams(); }
  [[nodiscard]] bool needs_older_rows() const;
  [[nodiscard]] bool needs_load() const;
  [[nodiscard]] bool watches() const;
  [[nodiscard]] Questions load_questions() const { return kPosition | (has_history() ? kTime : 0); }
  // Only Expose raises the view's floor, since materialized views must hear of that.
  [[nodiscard]] TableRef ref(const TableSpec& spec) const {
    return {spec, record_.target_id, record_.exposed_floor.value_or(record_.floor)};
  }
  // Not the channel's, which the writer reports for itself.
  [[nodiscard]] std::optional<Trouble> own_trouble() const;
  // It has trouble other than a wait for the destination to catch up.
  [[nodiscard]] bool fails() const {
    const std::optional<Trouble> problem = trouble();
    return problem && !problem->premature;
  }

  // What it shows of itself, and how it serves a wait (table_status.cpp).
  // Why readers lack more than what the stream and the channel are bringing; null if they do not.
  [[nodiscard]] const char* what_readers_lack() const;
  [[nodiscard]] const char* what_a_load_is_doing() const;
  [[nodiscard]] bool is_followed() const;
  void note_currency(Tick& tick);
  // Readers have lost what they had.
  void forget_currency();
  void choose_wait_goal(const Tick& tick);
  void pursue_wait_goal(Tick& tick);
  // Null once readers have all that the goal asks for, but for `max_staleness`.
  [[nodiscard]] const char* what_the_goal_lacks(Tick& tick);
  void note_arrival();
  void show();
  [[nodiscard]] log::Level level_for_loads() const {
    return routine_reload_ ? log::Level::kDebug : log::Level::kInfo;
  }
  [[nodiscard]] std::string label() const;

  Context& context_;
  TableRecord record_;
  // Counts the changes to the record.
  std::uint64_t revision_;
  std::uint64_t saving_revision_ = 0;
  std::uint64_t saved_revision_ = 0;
  std::shared_ptr<TableMonitor> monitor_;

  // What the last look said.
  std::shared_ptr<const DesiredTable> desired_;
  Lsn desired_at_ = 0;
  Keeps keeps_;
  // Why it is not wanted, or not published.
  std::string obstacle_;
  std::optional<Lsn> retire_at_;

  std::optional<RoutedChannel> channel_;
  Lsn lenient_below_ = 0;
  TargetPtr target_;
  HoldPolicy hold_policy_;
  std::uint64_t probe_revision_ = 0;

  // The one action on its destination table that is decided. It starts once `revision` is stored.
  struct Planned {
    Action action;
    std::uint64_t revision = 0;
    std::future<Outcome> outcome;
  };
  std::optional<Planned> planned_;
  Ticket ticket_;
  // Since when it has been getting ready for a load.
  std::optional<Clock::time_point> starting_since_;
  // While it is kPositioning: the floor that its view has, if its table is new.
  struct Unpositioned {
    std::optional<Version> view_floor;
  };
  std::optional<Unpositioned> unpositioned_;
  std::optional<LoadRun> load_;
  std::uint64_t load_revision_ = 0;
  bool reloads_in_place_ = false;
  // What it shows until readers have the whole table and its views.
  std::optional<TableState> arriving_ = TableState::kWaiting;

  std::vector<ViewMembership> joined_;
  bool recheck_due_ = false;
  // The source has been idle since its destination table was last looked at.
  bool unwatched_ = false;
  bool pruned_ = false;
  Clock::time_point next_recheck_;
  bool inspection_due_ = false;
  bool exposure_refused_ = false;
  TableGc gc_;
  // The target has asked for a sweep, which the record does not call for yet.
  bool sweep_wanted_ = false;
  TableRef former_;
  ChangeWatch watch_;
  HistorySealer sealer_{record_};
  // The last of a history's own actions has failed.
  bool history_failing_ = false;
  std::optional<Trouble> unannounced_;
  // The reload is one that its method calls for, and so no news.
  bool routine_reload_ = false;

  // Its union views may not have its present table and columns.
  bool views_behind_ = true;
  // Set while a reload mends nothing that is known to be wrong, as long as this stays its shape.
  std::optional<Shape> resynced_shape_;
  // As in TableStatus.
  std::optional<WallTime> as_of_;
  const void* followed_by_ = nullptr;
  // With `max_staleness`: until when a query may miss what has been written, and the last write.
  Clock::time_point stale_until_;
  Clock::time_point last_write_;

  // It keeps to one, or a stream of new waits would never let it arrive.
  std::optional<WaitGoal> wait_goal_;
  std::optional<Clock::time_point> goal_stored_at_;
  const char* goal_lacks_ = nullptr;
  std::uint64_t reached_ticket_ = 0;

  std::optional<Trouble> failure_;
  Backoff backoff_{std::chrono::seconds(5)};
};

}  // namespace walferry
