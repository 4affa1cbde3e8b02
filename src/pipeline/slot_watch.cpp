#include "pipeline/slot_watch.h"

#include "base/error.h"
#include "base/log.h"
#include "pipeline/wait_relay.h"
#include "postgres/catalog/publication.h"
#include "postgres/catalog/server.h"
#include "postgres/client/refused.h"
#include "postgres/replication/idling.h"
#include "state/idle_position.h"

namespace walferry {
namespace {

constexpr std::chrono::seconds kInterval{1};
constexpr std::chrono::milliseconds kBetweenGuards{50};
// A look at the keys is followed by a rest this many times as long, to spare a busy source.
constexpr int kRestPerGuard = 50;
constexpr std::chrono::seconds kRestAfterRefusal{10};
// Beside the intervals that are set: for the budget, an overlay and the writes themselves.
constexpr std::chrono::seconds kTimeToStore{12};

}  // namespace

SlotWatch::SlotWatch(const SourceSetup& setup, const StreamConfig& stream, SourceMonitor& monitor,
                     std::function<void(Clock::time_point)> break_session)
    : setup_(setup),
      timeout_(stream.timeout),
      patience_(stream.checkpoint_interval + kTimeToStore +
                setup.destination.sync_interval.value_or(std::chrono::milliseconds{})),
      monitor_(monitor),
      break_session_(std::move(break_session)),
      thread_([this](const std::stop_token& stop) { run(stop); }) {}

void SlotWatch::run(const std::stop_token& stop) {
  Bell bell;
  const std::stop_callback wake(stop, [&] { bell.ring(); });
  std::optional<postgres::Connection> connection;
  Clock::time_point last_answer;
  while (!stop.stop_requested()) {
    const auto began = Clock::now();
    try {
      if (!connection) connection.emplace(source_endpoint(setup_, timeout_, stop));
      look(*connection);
      guard_commits(*connection);
      look_for_waiters(*connection);
      last_answer = Clock::now();
      guard_keys(*connection, bell);
    } catch (const Error& error) {
      log::debug("{}: cannot watch the slot: {}", setup_.source.name, error.what());
      if (error.fault() != Fault::kRejected) {
        monitor_.status.with([](SourceStatus& status) { status.slot.reset(); });
        monitor_.waiters.with([](Waiters& waiters) { waiters.at_source.clear(); });
      }
      // A server that shuts down waits for a stream that is not being read. One that began since
      // the last answer may be from the server's next run, so it is left until this one says no.
      if (connection && connection->broken() && !stop.stop_requested()) break_session_(last_answer);
      if (postgres::code_of(error) == postgres::sqlstate::kCannotConnectNow) break_session_(began);
      connection.reset();
      shows_idle_ = false;
      if (!stop.stop_requested()) bell.wait_for(kInterval);
    }
  }
}

void SlotWatch::look(postgres::Connection& connection) {
  const WallTime asked = std::chrono::system_clock::now();
  const std::optional<postgres::Slot> slot = postgres::read_slot(connection, setup_.slot());
  SlotStatus shown = status_of(slot);
  const auto now = Clock::now();
  // An idle slot keeps up, though it stays short of the end. One more step may be on its way.
  SlotStatus judged = shown;
  if (is_idle(connection, shown) && shown.bytes_behind < 2 * kIdleStep) {
    judged.retained_bytes -= std::min(judged.retained_bytes, 2 * kIdleStep);
    judged.bytes_behind = 0;
  }
  shown.seconds_until_lost = loss_estimator_.seconds_left(now, judged);
  if (std::exchange(confirmed_, shown.confirmed) != shown.confirmed || !shown.active ||
      judged.bytes_behind == 0) {
    moved_at_ = now;
  }
  shown.stuck = now - moved_at_ > timeout_ + patience_;
  if (slot)
    monitor_.timeline.with([&](LogTimeline& log) { log.add(asked, slot->server_position); });
  const SourceState state = monitor_.status.with([&](SourceStatus& status) {
    status.slot = shown;
    return status.state;
  });
  if (monitor_.lacks_inserts) {
    const std::string inserts = setup_.publications().inserts;
    monitor_.inserts_ready =
        postgres::decodable_publication(connection, inserts, setup_.slot()) != 0;
  }
  const std::uint64_t limit = setup_.source.max_retained_wal;
  // A long transaction pins the WAL of a slot that keeps up, and would pin a new slot's too.
  if (limit != 0 && shown.retained_bytes > limit && shown.bytes_behind > limit / 2 &&
      state != SourceState::kStandby) {
    give_up_slot(connection, shown.retained_bytes);
  }
}

bool SlotWatch::is_idle(postgres::Connection& connection, const SlotStatus& slot) {
  const auto [state, idle] = monitor_.status.with(
      [](const SourceStatus& status) { return std::pair(status.state, status.idle); });
  if (std::exchange(shows_idle_, idle) != idle)
    postgres::show_idle(connection, setup_.slot(), idle);
  return idle || (state == SourceState::kStandby && slot.bytes_behind != 0 &&
                  postgres::is_shown_idle(connection, setup_.slot()));
}

void SlotWatch::look_for_waiters(postgres::Connection& connection) {
  if (Clock::now() < waiters_from_) return;
  try {
    std::set<std::string> names = waiters_at_source(connection, setup_.slot());
    monitor_.slot_is_awaited = names.erase(postgres::kSlotWaiterName) != 0;
    monitor_.waiters.with([&](Waiters& waiters) { waiters.at_source = std::move(names); });
  } catch (const postgres::Refused& refused) {
    if (connection.broken()) throw;
    log::debug("{}: cannot see who waits: {}", setup_.source.name, refused.what());
    // Somebody may, then.
    monitor_.slot_is_awaited = true;
    // Each try would leave an error in the server's log.
    waiters_from_ = Clock::now() + std::chrono::minutes(10);
  }
}

void SlotWatch::guard_commits(postgres::Connection& connection) {
  const bool synchronous = postgres::would_be_synchronous(connection);
  if (!monitor_.would_be_synchronous.exchange(synchronous) && synchronous) {
    log::error("{}: {}. Until then nothing is confirmed, and the slot retains WAL",
               setup_.source.name, postgres::kSynchronousProblem);
  }
}

// The application's updates fail from the moment that a published table loses its key. So this
// looks whenever the stream shows that the log has moved, and once a call, as far as its share of
// the source's time allows.
void SlotWatch::guard_keys(postgres::Connection& connection, Bell& bell) {
  const auto end = Clock::now() + kInterval;
  std::optional<Lsn> checked;
  for (auto now = Clock::now(); now < end && !connection.endpoint().abort.stop_requested();
       now = Clock::now()) {
    const std::shared_ptr<const AckTracker> acks = monitor_.acks.get();
    const Lsn received = acks ? acks->received().lsn : 0;
    if (checked != received && setup_.keeps_publication() && now >= guard_from_ &&
        monitor_.status.get().state != SourceState::kStandby) {
      if (!unpublish_keyless(connection)) continue;
      checked = received;
      guard_from_ = std::max(guard_from_, Clock::now() + (kRestPerGuard * (Clock::now() - now)));
    }
    bell.wait_for(std::min<Clock::duration>(kBetweenGuards, end - Clock::now()));
  }
}

bool SlotWatch::unpublish_keyless(postgres::Connection& connection) {
  const std::string publication = setup_.publication();
  const std::vector<TableName> tables =
      postgres::published_without_identity(connection, publication);
  bool done = true;
  for (const TableName& table : tables) {
    try {
      // Only the last is waited for, so that one that is locked does not hold up the others.
      const std::chrono::milliseconds patience(table == tables.back() ? 100 : 0);
      if (!postgres::unpublish(connection, publication, table, patience)) continue;
      log::error("{}: {}: unpublished, because it has lost its key and its updates would fail",
                 setup_.source.name, table.text());
    } catch (const postgres::Refused& refused) {
      if (refused.code() == postgres::sqlstate::kLockNotAvailable) {
        done = false;
      } else {
        // As for a role that may not. The session reports that, with the fix.
        guard_from_ = Clock::now() + kRestAfterRefusal;
      }
    }
  }
  return done;
}

void SlotWatch::give_up_slot(postgres::Connection& connection, std::uint64_t retained) {
  break_session_(Clock::now());
  // The stream takes a moment to let go of the slot. If it has not, the next look tries again.
  for (int tries = 0; tries < 20; ++tries) {
    const std::optional<postgres::Slot> slot = postgres::read_slot(connection, setup_.slot());
    if (!slot || !slot->active) break;
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
  }
  postgres::drop_slot(connection, setup_.slot());
  log::error(
      "{}: gave up the replication slot to protect the source: it retained {} MiB of WAL, past "
      "max_retained_wal. Every table is loaded again once the destination takes writes",
      setup_.source.name, retained / kMiB);
}

}  // namespace walferry
