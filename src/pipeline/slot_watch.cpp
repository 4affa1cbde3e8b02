#include "pipeline/slot_watch.h"

#include "base/error.h"
#include "base/log.h"
#include "postgres/publication.h"
#include "postgres/server.h"

namespace walferry {
namespace {

constexpr std::chrono::seconds kInterval{1};

std::uint64_t distance(Lsn from, Lsn to) {
  return from != 0 && to > from ? to - from : 0;
}

}  // namespace

SlotStatus status_of(const std::optional<postgres::Slot>& slot) {
  if (!slot) return {};
  return {true,
          slot->active,
          slot->server_position,
          slot->confirmed,
          distance(slot->confirmed, slot->server_position),
          distance(slot->restart, slot->server_position),
          slot->wal_status,
          slot->safe_wal_size,
          std::nullopt};
}

SlotWatch::SlotWatch(const SourceSetup& setup, std::chrono::milliseconds timeout,
                     SourceBoard& board, std::function<void(Clock::time_point)> break_session)
    : setup_(setup),
      timeout_(timeout),
      board_(board),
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
      if (!connection) connection.emplace(postgres::Endpoint{setup_.source.url, timeout_, stop});
      look(*connection);
      protect_writers(*connection);
      last_answer = Clock::now();
    } catch (const Error& error) {
      log::debug("{}: cannot watch the slot: {}", setup_.source.name, error.what());
      if (error.fault() != Fault::kRejected) {
        board_.status.with([](SourceStatus& status) { status.slot.reset(); });
      }
      // A server that shuts down waits for a stream that is not being read. One that began since
      // the last answer may be from the server's next run, so it is left until this one says no.
      if (connection && connection->broken() && !stop.stop_requested()) break_session_(last_answer);
      if (!connection && postgres::refused_for_shutdown(error.what())) break_session_(began);
      connection.reset();
    }
    bell.wait_for(kInterval);
  }
}

void SlotWatch::look(postgres::Connection& connection) {
  const std::optional<postgres::Slot> slot = postgres::read_slot(connection, setup_.slot());
  SlotStatus shown = status_of(slot);
  const auto now = Clock::now();
  shown.seconds_until_lost = headroom_.seconds_left(now, shown.safe_wal_size);
  if (shown.active || shown.bytes_behind == 0) last_read_ = now;
  shown.seconds_unread = std::chrono::duration<double>(now - last_read_).count();
  const SourceState state = board_.status.with([&](SourceStatus& status) {
    status.slot = shown;
    return status.state;
  });
  const std::uint64_t limit = setup_.source.max_retained_wal;
  // A long transaction pins the WAL of a slot that keeps up, and would pin a new slot's too.
  if (limit != 0 && shown.retained_bytes > limit && shown.bytes_behind > limit / 2 &&
      state != SourceState::kStandby) {
    give_up_slot(connection, shown.retained_bytes);
  }
}

void SlotWatch::protect_writers(postgres::Connection& connection) {
  const bool synchronous = postgres::would_be_synchronous(connection);
  if (!board_.would_be_synchronous.exchange(synchronous) && synchronous) {
    log::error("{}: {}. Until then nothing is confirmed, and the slot retains WAL",
               setup_.source.name, postgres::kSynchronousProblem);
  }
  // A session sees to this itself, unless it is paused, stopped or held up by the destination.
  const bool unattended = Clock::now() - board_.looked_at.load() > 2 * kInterval &&
                          board_.status.get().state != SourceState::kStandby;
  if (!unattended || !setup_.keeps_publication()) return;
  for (const TableName& table :
       postgres::published_without_identity(connection, setup_.publication())) {
    postgres::alter_publication(connection, postgres::unpublish_sql(setup_.publication(), table));
    log::error("{}: {}: unpublished, because it has lost its key and its updates would fail",
               setup_.source.name, table.text());
  }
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
