#include "stream/backlog_watch.h"

namespace walferry {

std::optional<bool> BacklogWatch::wants_windows(const SlotStatus& slot, Lsn received) const {
  if (slot.server_position <= received || from_ == 0 || held_up_) return std::nullopt;
  const std::uint64_t behind = slot.server_position - received;
  // A new start is not worth it for what the stream gets through in a few seconds.
  return behind > 3 * (received - from_) && windows_.far_behind(behind / 2) &&
         WindowPolicy::small_messages(yield_) &&
         !windows_.pinned_for_good(slot.retained_bytes - slot.bytes_behind);
}

void BacklogWatch::looked(Clock::time_point now, Lsn received) {
  next_look_ = now + std::chrono::seconds(1);
  from_ = received;
  yield_ = {};
  held_up_ = false;
}

}  // namespace walferry
