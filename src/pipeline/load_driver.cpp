#include "pipeline/load_driver.h"

#include "base/log.h"
#include "load/copy_request.h"

namespace walferry {

LoadDriver::~LoadDriver() {
  if (attempt_) attempt_->cancel();
}

bool LoadDriver::table_writers_have_ended(Turn& turn, const LoadState& state) {
  if (!turn.writers) turn.writers = postgres::open_writers(context_.source);
  std::set<std::string> open;
  const auto add_writers_of = [&](postgres::Oid table) {
    const auto found = turn.writers->find(table);
    if (found != turn.writers->end()) open.insert(found->second.begin(), found->second.end());
  };
  add_writers_of(channel_->table);
  for (const postgres::Oid leaf : state.leaves) add_writers_of(leaf);

  if (!awaited_) awaited_ = open;
  std::erase_if(*awaited_, [&](const std::string& name) { return !open.contains(name); });
  return awaited_->empty();
}

bool LoadDriver::all_transactions_have_ended() {
  const postgres::TransactionSpan open = postgres::open_transactions(context_.source);
  if (!awaited_below_) awaited_below_ = open.next;
  return open.oldest_open >= *awaited_below_;
}

bool LoadDriver::writers_have_ended(Turn& turn, const LoadState& state) {
  if (state.extents || !context_.setup.streams() || writers_ended_) return true;
  writers_ended_ =
      context_.standby ? all_transactions_have_ended() : table_writers_have_ended(turn, state);
  if (writers_ended_) return true;
  const bool long_wait = turn.now - began_ > std::chrono::seconds(2);
  turn.again_soon = turn.again_soon || !long_wait;
  if (long_wait && !std::exchange(told_of_wait_, true)) {
    log::info("{}: the load waits for open or prepared transactions {}", channel_->label(),
              context_.standby ? "on the primary" : "that write to it; see pg_locks");
  }
  return false;
}

LoadDriver::Step LoadDriver::advance(Turn& turn, const DesiredTable& desired, const TargetPtr& target,
                                     LoadState& state, bool& changed) {
  if (copied_at_) return turn.looked_at > *copied_at_ ? Step::kCopied : Step::kCopying;
  if (!attempt_) {
    if (!writers_have_ended(turn, state) || turn.load_slots == 0) return Step::kWaiting;
    --turn.load_slots;
    postgres::CopyRequest request = copy_request(desired, *target, context_.services.stream);
    request.version = state.version;
    attempt_ = TableLoad::start(context_.services, channel_, target, std::move(request), state,
                                !context_.setup.streams());
    return Step::kCopying;
  }

  const TableLoad::Progress progress = attempt_->progress();
  // Ranges from one snapshot cannot be mixed with those from the next.
  if (context_.setup.streams() && progress.state.done != state.done) {
    state = progress.state;
    changed = true;
  }
  channel_->monitor.get()->with([&](TableStatus& status) {
    status.pages_done = progress.pages_done;
    status.pages_total = progress.pages_total;
  });
  if (!progress.ended) return Step::kCopying;

  attempt_.reset();
  rows_ += progress.rows;
  turn.again_soon = true;
  if (progress.outdated || (progress.failure && !context_.setup.streams() && progress.rows > 0)) {
    return Step::kOutdated;
  }
  busy_ += progress.busy;
  if (progress.failure) {
    checksum_.reset();
    throw Error(*progress.failure);
  }
  if (checksum_) checksum_ = progress.checksum;
  copied_at_ = Clock::now();
  turn.wants_look = true;
  return Step::kCopying;
}

}  // namespace walferry
