#include "sync/leaf_poll.h"

#include "load/copy_request.h"

namespace walferry {

bool LeafPoll::finds_change(Tick& tick, const DesiredTable& desired, const Target& target,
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

void LeafPoll::loaded(Clock::duration cost, bool exact) {
  // It may be of other leaves, or older than the load.
  running_ = {};
  confirmed_ = exact;
  if (exact) rest(cost);
}

void LeafPoll::rest(Clock::duration cost) {
  constexpr int kRestPerWork = 19;
  next_ = std::max(next_, Clock::now()) + (kRestPerWork * cost);
  next_ = std::max(next_, Clock::now() + stream_.catalog_interval);
}

}  // namespace walferry
