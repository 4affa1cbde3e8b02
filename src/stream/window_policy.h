#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>

#include "base/timing.h"
#include "postgres/replication/slot.h"
#include "postgres/replication/window.h"
#include "status/status.h"

namespace walferry {

// Decides when a backlog is read in windows, and how far each one goes. No I/O.
class WindowPolicy {
 public:
  // `limit` bounds both the log that a window decodes and, by estimate, its temporary file. With 0
  // there are no windows.
  explicit WindowPolicy(std::uint64_t limit) : limit_(limit) {}

  // With room for an estimate to be off.
  [[nodiscard]] std::uint64_t most_temporary_bytes() const { return 2 * limit_; }
  [[nodiscard]] bool far_behind(std::uint64_t bytes) const {
    return limit_ != 0 && bytes >= limit_ / 16;
  }
  // Each window decodes again from the slot's restart point, which an open transaction holds back.
  [[nodiscard]] bool pinned(std::uint64_t bytes_before_confirmed) const {
    return bytes_before_confirmed > limit_ / 2;
  }
  // Whether it is held so far back that even advancing the slot, which is quicker, is not worth it.
  [[nodiscard]] bool pinned_for_good(std::uint64_t bytes_before_confirmed) const {
    return pinned(bytes_before_confirmed / 4);
  }
  // The stream's cost is per message, so it is as quick for large ones.
  [[nodiscard]] static bool small_messages(postgres::Yield yield) {
    constexpr std::uint64_t kLargestAverage = 1024;
    return yield.messages > 0 && yield.bytes / yield.messages <= kLargestAverage;
  }

  // The lengths of short windows that show what the backlog is like: the first with a commit does.
  [[nodiscard]] std::array<std::uint64_t, 3> sample_lengths() const {
    return {limit_ / 128, limit_ / 32, limit_ / 4};
  }
  // None means stream. `yield` is what the last `log_bytes` of the log came to.
  [[nodiscard]] std::optional<Lsn> next_end(const postgres::Slot& slot, postgres::Yield yield,
                                            std::uint64_t log_bytes) const {
    if (slot.server_position <= slot.confirmed || log_bytes == 0 || !small_messages(yield) ||
        !far_behind(slot.server_position - slot.confirmed) ||
        pinned(slot.confirmed - slot.restart)) {
      return std::nullopt;
    }
    // A row of the temporary file has a header, a position and a transaction number.
    constexpr std::uint64_t kRowOverhead = 32;
    const double growth = static_cast<double>(yield.bytes + (yield.messages * kRowOverhead)) /
                          static_cast<double>(log_bytes);
    const auto span =
        static_cast<std::uint64_t>(static_cast<double>(limit_) / std::max(growth, 1.0));
    return std::min({slot.confirmed + span, slot.restart + limit_, slot.server_position});
  }

 private:
  std::uint64_t limit_;
};

// Decides from what the stream gets through between two looks whether it has fallen so far behind
// that a new start, which reads in windows, is quicker. No I/O.
class BacklogWatch {
 public:
  explicit BacklogWatch(WindowPolicy windows) : windows_(windows) {}

  void took_message(std::size_t bytes) {
    ++yield_.messages;
    yield_.bytes += bytes;
  }
  // The destination set the pace, so windows would be no quicker.
  void was_held_up() { held_up_ = true; }

  void rest_until(Clock::time_point time) { next_look_ = time; }
  [[nodiscard]] bool due(Clock::time_point now) const { return now >= next_look_; }
  // None if the time since the last look shows nothing either way.
  [[nodiscard]] std::optional<bool> wants_windows(const SlotStatus& slot, Lsn received) const {
    if (slot.server_position <= received || from_ == 0 || held_up_) return std::nullopt;
    const std::uint64_t behind = slot.server_position - received;
    // A new start is not worth it for what the stream gets through in a few seconds.
    return behind > 3 * (received - from_) && windows_.far_behind(behind / 2) &&
           WindowPolicy::small_messages(yield_) &&
           !windows_.pinned_for_good(slot.retained_bytes - slot.bytes_behind);
  }

  void looked(Clock::time_point now, Lsn received) {
    next_look_ = now + std::chrono::seconds(1);
    from_ = received;
    yield_ = {};
    held_up_ = false;
  }

 private:
  WindowPolicy windows_;
  Clock::time_point next_look_;
  Lsn from_ = 0;
  postgres::Yield yield_;
  bool held_up_ = false;
};

}  // namespace walferry
