#include "stream/catch_up.h"

#include <algorithm>

#include "base/error.h"
#include "base/log.h"
#include "config/config.h"

namespace walferry {
namespace {

postgres::Slot present_slot(const CatchUp& catch_up) {
  const auto slot = postgres::read_slot(catch_up.replication, catch_up.slot);
  if (!slot) fail(Fault::kTransient, "the replication slot {} is gone", catch_up.slot);
  return *slot;
}

std::uint64_t backlog_of(const postgres::Slot& slot) {
  return std::max(slot.server_position, slot.confirmed) - slot.confirmed;
}

// A slot's restart point moves only as the log behind its position is read again. Advancing reads
// it many times faster than the next window or the stream would.
postgres::Slot with_late_restart(const CatchUp& catch_up) {
  postgres::Slot slot = present_slot(catch_up);
  const std::uint64_t again = slot.confirmed - slot.restart;
  if (!catch_up.policy.far_behind(again) || catch_up.policy.pinned_for_good(again)) return slot;
  postgres::Connection connection(catch_up.replication.endpoint());
  postgres::advance_slot(connection, catch_up.slot, slot.confirmed, catch_up.patience);
  return present_slot(catch_up);
}

// Each window has a connection of its own, as pgoutput keeps caches in its server process.
template <typename Decode>
postgres::Yield on_new_connection(const CatchUp& catch_up, const Decode& decode) {
  postgres::Connection connection(catch_up.replication.endpoint());
  postgres::bound_temporary_files(connection, catch_up.publication,
                                  catch_up.policy.most_temporary_bytes());
  return decode(connection);
}

}  // namespace

bool CatchUp::run() const {
  if (!policy.far_behind(backlog_of(present_slot(*this)))) return true;
  postgres::Slot now = with_late_restart(*this);
  if (policy.pinned(now.confirmed - now.restart)) return false;

  postgres::Window window{slot, publication};
  postgres::Yield yield;
  for (const std::uint64_t length : policy.sample_lengths()) {
    if (yield.messages > 0 || window.end == now.server_position) break;
    window.end = std::min(now.confirmed + length, now.server_position);
    yield = on_new_connection(*this, [&](postgres::Connection& connection) {
      return postgres::measure_window(connection, window, patience);
    });
  }
  std::uint64_t log_bytes = window.end - now.confirmed;
  while (const std::optional<Lsn> end = policy.next_end(now, yield, log_bytes)) {
    window.end = *end;
    log_bytes = *end - now.confirmed;
    log::info("{}: {} MiB of WAL behind; reading {} MiB in bulk", source, backlog_of(now) / kMiB,
              log_bytes / kMiB);
    yield = on_new_connection(*this, [&](postgres::Connection& connection) {
      return postgres::read_window(connection, window, patience, take_message);
    });
    if (!end_window(*end)) return false;
    now = with_late_restart(*this);
  }
  return !policy.far_behind(backlog_of(now));
}

}  // namespace walferry
