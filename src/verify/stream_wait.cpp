#include "verify/stream_wait.h"

#include <algorithm>
#include <set>
#include <thread>

#include "base/error.h"
#include "base/timing.h"
#include "destination/state_polls.h"
#include "postgres/client/sql.h"
#include "postgres/replication/idling.h"
#include "postgres/replication/slot.h"
#include "state/state_format.h"
#include "status/advice.h"

namespace walferry::verify {
namespace {

using std::chrono::milliseconds;

constexpr milliseconds kBetweenReads{400};

// Peeking leaves the slot where it is. A row change starts with its kind and its table's oid; a
// TRUNCATE may name any table. With more messages than are worth decoding, the answer is yes.
constexpr const char* kHasChanges = R"(
  SELECT sum(messages) >= 100000 OR bool_or(touches AND committed > $4::pg_lsn)
  FROM (SELECT count(*) AS messages, max(lsn) AS committed,
          bool_or(chr(get_byte(data, 0)) = 'T' OR chr(get_byte(data, 0)) IN ('I', 'U', 'D')
                  AND substring(data FROM 2 FOR 4) IN (SELECT oidsend(unnest($5::oid[])))) AS touches
        FROM pg_logical_slot_peek_binary_changes($1, $3::pg_lsn, 100000,
                                                 'proto_version', '1', 'publication_names', $2)
        GROUP BY xid::text) transactions)";

}  // namespace

bool await_writers(postgres::Pool& pool, const Shape& table, milliseconds limit) {
  const auto open_now = [&] {
    postgres::Writers writers = pool.use(postgres::open_writers);
    std::set<std::string> open = std::move(writers[table.oid]);
    for (const auto& [oid, leaf] : table.leaves) open.merge(writers[oid]);
    return open;
  };
  const auto deadline = Clock::now() + limit;
  std::set<std::string> awaited = open_now();
  Backoff backoff(milliseconds(20), milliseconds(1));
  while (!awaited.empty() && Clock::now() < deadline) {
    backoff.pause();
    const std::set<std::string> open = open_now();
    std::erase_if(awaited, [&](const std::string& name) { return !open.contains(name); });
  }
  return awaited.empty();
}

bool StreamWait::flushed(Lsn position, milliseconds limit, Lsn& stored) const {
  const auto began = Clock::now();
  while (const auto answer = flush(setup.source.name, table.source_table, position)) {
    stored = std::max(stored, *answer);
    const auto waited = Clock::now() - began;
    if (stored >= position || waited > limit) break;
    std::this_thread::sleep_for(std::max<Clock::duration>(waited / 8, milliseconds(2)));
  }
  return stored >= position;
}

void StreamWait::briefly() const {
  if (!setup.streams() || flush(setup.source.name, table.source_table, 0).value_or(0) == 0) return;
  Lsn stored = 0;
  static_cast<void>(flushed(durable_position(pool), kBetweenReads, stored));
}

void StreamWait::until_stored(Lsn position) const {
  if (!setup.streams() || table.shape.method == Method::kRecopy) return;
  const auto patience =
      pool.endpoint().timeout + (2 * setup.destination.sync_interval.value_or(milliseconds(0)));
  Lsn stored = 0;
  Clock::time_point moved_at = Clock::now();
  std::optional<postgres::SlotWaiter> waiter;
  for (StatePolls polls;;) {
    const Lsn before = stored;
    const auto next_read = Clock::now() + kBetweenReads;
    if (flushed(position, kBetweenReads, stored)) return;
    const bool overdue = Clock::now() - moved_at > patience;
    if ((polls.take_turn(destination) || overdue) && nothing_to_come(position, stored)) return;
    if (stored != before) {
      moved_at = Clock::now();
    } else if (overdue) {
      fail(Fault::kTransient,
           "{}, but the stream is stuck at {} with changes that may be yet to come; see `walferry "
           "status`",
           premise, format_lsn(stored));
    }
    // An idle source stores no checkpoint unless it is asked to.
    if (!waiter) waiter.emplace(pool.endpoint());
    std::this_thread::sleep_until(next_read);
  }
}

bool StreamWait::nothing_to_come(Lsn position, Lsn& stored) const {
  const std::string name = setup.slot();
  SourceRecord record;
  const auto read = [&](const char* key) {
    for (const StateEntry& entry : destination.read_state(name + key)) {
      decode_state(name, entry, record);
    }
  };
  read("/checkpoint");
  if (!record.checkpoint || !record.checkpoint->gap.empty()) return true;
  stored = std::max(stored, record.checkpoint->position.lsn);
  if (stored >= position) return true;

  const auto slot = pool.use([&](auto& source) { return postgres::read_slot(source, name); });
  if (!slot || slot->invalidated || !slot->usable_here) return true;
  if (slot->active) return false;

  // The lock keeps a process that starts now off the slot, and ends with this connection.
  postgres::Connection source(pool.endpoint());
  read("/requests");
  if (!postgres::try_lock(source, name) && !record.requests.paused) return false;
  const postgres::Result has_changes = source.query(
      kHasChanges, {name, postgres::quote_names(setup.streamed_publications(*record.checkpoint)),
                    format_lsn(position), format_lsn(stored),
                    postgres::number_array(table.shape.streamed_tables())});
  if (!has_changes.front().flag(0)) return true;
  fail(Fault::kTransient, "{}, but the slot holds changes that are not stored yet; {}", premise,
       record.requests.paused ? "run " + command_for("resume", setup.source.name) + " first"
                              : "start walferry, or run `walferry run --once` first");
}

}  // namespace walferry::verify
