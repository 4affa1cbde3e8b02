#pragma once

#include <future>
#include <optional>

#include "load/table_load.h"
#include "sync/tick.h"

namespace walferry {

// Watches the inheritance children whose changes the stream does not carry, by a checksum of their
// rows. It takes a small share of the source's time, the reloads that it causes included. No I/O.
class LeafPoll {
 public:
  explicit LeafPoll(const StreamConfig& stream) : stream_(stream) {}

  // Whether a checksum has just been found that is not `stored`. Starts the next when it is due.
  // Throws what stopped one.
  [[nodiscard]] bool finds_change(Tick& tick, const DesiredTable& desired, const Target& target,
                                  std::optional<postgres::Checksum> stored) {
    if (is_ready(running_)) {
      confirmed_ = false;
      const Outcome outcome = running_.get();
      rest(outcome.took);
      confirmed_ = outcome.checksum == stored;
      return !confirmed_;
    }
    if (!running_.valid() && tick.now >= next_) {
      running_ = tick.start(action::SumPolledLeaves{copy_request(desired, target, stream_)});
    }
    return false;
  }

  // A load has kept the loader threads busy for `cost`. It was `exact` if it has read all the
  // polled leaves, and each of their rows once.
  void loaded(Clock::duration cost, bool exact) {
    // It may be of other leaves, or older than the load.
    running_ = {};
    confirmed_ = exact;
    if (exact) rest(cost);
  }

  // Whether the copy has been seen to equal the leaves since the session began, and not to differ
  // since.
  [[nodiscard]] bool confirmed() const { return confirmed_; }

 private:
  void rest(Clock::duration cost) {
    constexpr int kRestPerWork = 19;
    next_ = std::max(next_, Clock::now()) + (kRestPerWork * cost);
    next_ = std::max(next_, Clock::now() + stream_.catalog_interval);
  }

  const StreamConfig& stream_;
  std::future<Outcome> running_;
  Clock::time_point next_;
  bool confirmed_ = false;
};

}  // namespace walferry
