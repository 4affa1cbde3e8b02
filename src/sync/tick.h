#pragma once

#include <algorithm>
#include <future>
#include <memory>
#include <optional>
#include <set>
#include <vector>

#include "plan/selection.h"
#include "stream/routes.h"
#include "sync/action.h"
#include "sync/source_control.h"
#include "write/writer.h"

namespace walferry {

// What a session lends to its tables. None of it does I/O, and only the control thread uses it.
struct Context {
  const SourceSetup& setup;
  const StreamConfig& stream;
  std::size_t tables_at_once = 1;
  bool once = false;
  std::shared_ptr<SourceLink> link;
  RouteTable& routes;
  Writer& writer;
  Destination::Traits traits;
  // Whether changes may have gone by that no route took.
  bool streaming = false;
  // As in Checkpoint; a table that vanishes from the destination sets it too.
  bool mending = false;
  // A `walferry wait` is under way.
  bool awaited = false;
  // See ChangeWatch.
  Clock::time_point next_routine_check;
  // When the destination has rested enough from the seals so far. All sources share it.
  std::shared_ptr<Guarded<Clock::time_point>> rested_at =
      std::make_shared<Guarded<Clock::time_point>>();

  // Whether a load can go on from its finished ranges. Otherwise it is read from one snapshot.
  [[nodiscard]] bool can_resume(const TableRecord& record) const {
    return setup.streams() && !record.spec.keyless();
  }
};

// Stands for the first observation that begins after it was taken.
using Ticket = std::optional<std::uint64_t>;

// The last observation whose catalog the tables have been given.
struct Seen {
  // Observations are numbered from 1.
  std::uint64_t number = 0;
  Questions questions = 0;
  Observation observation;
  // The last that any observation has read, and a time just before that.
  std::shared_ptr<const postgres::WriteCounts> counts;
  std::chrono::system_clock::time_point counts_read_at;
  // When it began, and how far the stream had come by then.
  WallTime began;
  Lsn received = 0;
};

// Where a source's histories are to be sealed. A later look has been given to the tables, so they
// know of all DDL below it.
struct SnapshotGoal {
  Lsn position = 0;
  // Just before that position, by the source's clock and by walferry's.
  Moment time = 0;
  std::chrono::system_clock::time_point asked;
};

// What a table must show its readers to end a `walferry wait`. All that was committed before the
// ticket was taken is in this catalog, which the tables have been given, and below this position.
struct WaitGoal {
  std::uint64_t ticket = 0;
  // Between the ticket and the observation.
  WallTime asked;
  Lsn position = 0;
  std::shared_ptr<const postgres::Catalog> catalog;
};

// One round of the control thread over its tables: what they are told, and what they ask for.
struct Tick {
  // Gives an observation that began after the first call with this ticket, or null until then.
  const Observation* ask(Ticket& ticket, Questions asked) {
    if (!ticket) ticket = next_observation;
    if (seen.number < *ticket || (asked & ~seen.questions) != 0) {
      questions |= asked;
      return nullptr;
    }
    ticket.reset();
    return &seen.observation;
  }

  std::future<Outcome> start(Action action, std::string series = {}) {
    return jobs.emplace_back(Job{std::move(action), std::move(series)}).outcome.get_future();
  }

  // The end of an action or an observation brings a tick by itself. The passing of time does not.
  void wake_by(Clock::time_point time) { next = std::min(next, time); }
  // Nor does progress of the stream.
  void wake_soon() { wake_by(now + std::chrono::milliseconds(10)); }

  const Seen& seen;
  std::uint64_t next_observation = 0;
  Lsn checkpoint = 0;
  // How many tables may copy ranges at once.
  std::size_t load_slots = 0;
  // How much WAL one table may hold back before the slot is in danger.
  std::uint64_t most_held_wal = 0;
  Clock::time_point now = Clock::now();

  // How many tables that readers lack anyway may be made before their turn to copy.
  std::size_t made_ahead = 0;
  // The latest.
  std::optional<SnapshotGoal> goal;
  // The latest; null while nobody waits.
  const WaitGoal* wait_goal = nullptr;
  // The stream has brought, and a look has shown, all that was committed before this.
  std::optional<WallTime> read_until;
  // Looks come as often as they should.
  bool looks_are_fresh = false;
  AckTracker::Backlog backlog;
  // Set while the source is idle, to when it was last active. Nothing routine may then go to the
  // destination, which may be billed for as long as it gets requests.
  std::optional<Clock::time_point> idle_since;

  // What each table has added of itself before any of them moves; see TableSync::count.
  std::size_t copying = 0;
  std::size_t about_to_copy = 0;
  std::size_t inspecting = 0;
  std::size_t sealing = 0;
  std::size_t stashing = 0;
  // See ChangeWatch.
  std::size_t checking = 0;
  std::size_t in_debt = 0;
  Clock::time_point oldest_check = Clock::time_point::max();
  // When a table that is not in trouble last stored changes.
  Clock::time_point last_stored;
  // The names that tables are being renamed from in the destination.
  std::set<TableName> vacating;

  Questions questions = 0;
  std::vector<Job> jobs;
  bool wants_save = false;
  // Readers of a streamed table lack changes that no pending ack stands for.
  bool readers_lack_changes = false;
  // How long the seals have taken that ended in this tick.
  Clock::duration sealed_for{};
  // A table has vanished from the destination. Where one is gone, all may be.
  bool table_vanished = false;
  // A history has been given a table, which may be one that another record names.
  bool history_found = false;
  // A record has changed in a way that bears on the selection.
  bool select_again = false;
  Clock::time_point next = now + std::chrono::milliseconds(250);
};

}  // namespace walferry
