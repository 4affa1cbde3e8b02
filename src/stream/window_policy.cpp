#include "stream/window_policy.h"

#include <algorithm>

namespace walferry {

bool WindowPolicy::far_behind(std::uint64_t bytes) const {
  return limit_ != 0 && bytes >= limit_ / 16;
}

bool WindowPolicy::pinned(std::uint64_t bytes_before_confirmed) const {
  return bytes_before_confirmed > limit_ / 2;
}

bool WindowPolicy::small_messages(postgres::Yield yield) {
  constexpr std::uint64_t kLargestAverage = 1024;
  return yield.messages > 0 && yield.bytes / yield.messages <= kLargestAverage;
}

std::optional<Lsn> WindowPolicy::next_end(const postgres::Slot& slot, postgres::Yield yield,
                                          std::uint64_t log_bytes) const {
  if (slot.server_position <= slot.confirmed || log_bytes == 0 || !small_messages(yield) ||
      !far_behind(slot.server_position - slot.confirmed) || pinned(slot.confirmed - slot.restart)) {
    return std::nullopt;
  }
  // A row of the temporary file has a header, a position and a transaction number.
  constexpr std::uint64_t kRowOverhead = 32;
  const double growth = static_cast<double>(yield.bytes + (yield.messages * kRowOverhead)) /
                        static_cast<double>(log_bytes);
  const auto span = static_cast<std::uint64_t>(static_cast<double>(limit_) / std::max(growth, 1.0));
  return std::min({slot.confirmed + span, slot.restart + limit_, slot.server_position});
}

}  // namespace walferry
