#pragma once

#include <array>
#include <cstdint>
#include <optional>

#include "postgres/replication/slot.h"
#include "postgres/replication/window.h"

namespace walferry {

// Decides when a backlog is read in windows, and how far each one goes. No I/O.
class WindowPolicy {
 public:
  // `limit` bounds both the log that a window decodes and, by estimate, its temporary file. With 0
  // there are no windows.
  explicit WindowPolicy(std::uint64_t limit) : limit_(limit) {}

  // With room for an estimate to be off.
  [[nodiscard]] std::uint64_t most_temporary_bytes() const { return 2 * limit_; }
  [[nodiscard]] bool far_behind(std::uint64_t bytes) const;
  // Each window decodes again from the slot's restart point, which an open transaction holds back.
  [[nodiscard]] bool pinned(std::uint64_t bytes_before_confirmed) const;
  // Whether it is held so far back that even advancing the slot, which is quicker, is not worth it.
  [[nodiscard]] bool pinned_for_good(std::uint64_t bytes_before_confirmed) const {
    return pinned(bytes_before_confirmed / 4);
  }
  // The stream's cost is per message, so it is as quick for large ones.
  [[nodiscard]] static bool small_messages(postgres::Yield yield);

  // The lengths of short windows that show what the backlog is like: the first with a commit does.
  [[nodiscard]] std::array<std::uint64_t, 3> sample_lengths() const {
    return {limit_ / 128, limit_ / 32, limit_ / 4};
  }
  // None means stream. `yield` is what the last `log_bytes` of the log came to.
  [[nodiscard]] std::optional<Lsn> next_end(const postgres::Slot& slot, postgres::Yield yield,
                                            std::uint64_t log_bytes) const;

 private:
  std::uint64_t limit_;
};

}  // namespace walferry
