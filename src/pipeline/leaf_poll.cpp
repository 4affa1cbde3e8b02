#include "pipeline/leaf_poll.h"

#include <algorithm>

namespace walferry {

bool LeafPoll::finds_change(Turn& turn, const postgres::CopyRequest& request,
                            std::optional<postgres::Checksum> stored) {
  if (running_.valid()) {
    if (running_.wait_for(Clock::duration::zero()) != std::future_status::ready) return false;
    confirmed_ = false;
    const Result result = running_.get();
    rest(result.cost);
    confirmed_ = result.checksum == stored;
    turn.again_soon = turn.again_soon || !confirmed_;
    return !confirmed_;
  }
  if (turn.now < next_) return false;
  auto task = std::make_shared<std::packaged_task<Result()>>(
      [link = context_.link, request, rows = context_.services.load.rows_per_range] {
        const auto began = Clock::now();
        postgres::Checksum checksum = 0;
        link->pool.use([&](postgres::Connection& source) {
          checksum = postgres::polled_checksum(source, request, rows);
        });
        return Result{checksum, Clock::now() - began};
      });
  running_ = task->get_future();
  context_.services.loaders.submit(
      [task, monitor = context_.link->monitor] {
        (*task)();
        monitor->bell.ring();
      },
      context_.link->monitor.get());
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
  next_ = std::max(next_, Clock::now() + context_.services.stream.catalog_interval);
}

}  // namespace walferry
