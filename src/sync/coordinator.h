#pragma once

#include <future>
#include <memory>
#include <optional>
#include <vector>

#include "base/pace.h"
#include "sync/checkpointer.h"
#include "sync/publisher.h"
#include "sync/snapshots.h"

namespace walferry {

// Moves all of one source's tables on, and never waits. It takes in what the stream, the operator
// and finished work have to say, gives each table a step, and starts the work that they ask for.
//
// Its tasks on the control lane refer to it, so that lane must be at rest before it is destroyed.
class Coordinator {
 public:
  struct Ties {
    Context context;
    StateStore& store;
    RequestKeeper& requests;
    Inbox& inbox;
    std::shared_ptr<SourceControl> source;
    LoadTools tools;
    const std::atomic<bool>& several_sources;
    // The identifier of the source's cluster.
    std::string system;
  };

  // Routes the stream to the stored tables. Their rows wait until the catalog has been looked at.
  explicit Coordinator(Ties ties);

  // Returns when the next is due, unless the monitor's bell rings first. Throws Gap, and Error if
  // the source fails. See Checkpointer for `continuous`.
  Clock::time_point tick(bool continuous);

  [[nodiscard]] bool has_looked() const { return seen_.number != 0; }
  // Whether the stream may start. If so, it is taken to have started.
  [[nodiscard]] bool admit_stream();
  // None until every table has all commits below `goal`, or has failed for long enough. Then
  // whether they all have.
  [[nodiscard]] std::optional<bool> caught_up(Lsn goal, bool received);
  // Starts no more loads, and has all that is buffered written.
  void wind_down();
  // A table whose rows are refused is not waited for. The slot keeps them for the next start.
  [[nodiscard]] bool flushed() const;

  [[nodiscard]] Checkpointer& checkpointer() { return checkpointer_; }
  [[nodiscard]] const TableSet& tables() const { return tables_; }

 private:
  struct Observed {
    RefusedEdits refused;
    Observation observation;
  };

  void take_observation();
  void take_inbox(Tick& tick);
  // Returns whether none is left to carry out.
  [[nodiscard]] bool take_requests(Tick& tick);
  void follow_waiters(Tick& tick);
  void note_idleness(Tick& tick);
  void step_tables(Tick& tick, bool continuous);
  void retry_edits(Tick& tick);
  void observe_if_due(Tick& tick);
  [[nodiscard]] std::uint64_t most_held_wal() const;

  Ties ties_;
  Context& context_ = ties_.context;
  TableSet tables_;
  Snapshots snapshots_{context_, tables_, ties_.store.revision()};
  Publisher publisher_;
  Checkpointer checkpointer_;

  // The last one that was read, and whether the tables have yet to be given it.
  std::shared_ptr<const postgres::Catalog> catalog_;
  bool reconcile_due_ = false;
  Seen seen_;
  // The observation that is under way, or else the last.
  Seen asked_;
  bool asked_with_edits_ = false;
  std::future<Observed> observing_;
  Clock::time_point next_look_;
  Clock::time_point next_counts_;
  Pace observations_;
  std::future<RefusedEdits> retrying_;
  std::vector<std::pair<SchemaMismatch, Ticket>> mismatches_;

  std::optional<WaitGoal> wait_goal_;
  // The one that is being asked for.
  std::optional<WaitGoal> next_wait_goal_;
  Ticket wait_ticket_;

  // A look that began after the tables were first seen to have caught up.
  std::optional<std::uint64_t> last_look_;
  bool winding_down_ = false;
};

}  // namespace walferry
