#include "write/writer.h"

#include <ranges>

#include "base/log.h"

namespace walferry {
namespace {

constexpr std::size_t kRecentBatches = 50;
constexpr std::chrono::milliseconds kQuietAfterFailure{200};

// An insert into an overlay makes no part, but is still a query. The user's budget is meant for
// parts, so it can only raise this one.
FlushPolicy::Settings overlay_settings(const Config& config) {
  constexpr double kLeast = 100;
  return {.batch_rows = OverlayRoom::kRows,
          .batch_bytes = OverlayRoom::kBytes,
          .time_share = 0.5,
          .least_writes_per_second =
              std::max(kLeast, config.destination.inserts_per_second.value_or(0)),
          .table_writes_per_second = kLeast};
}

FlushPolicy::Settings flush_settings(const Config& config, const Destination::Traits& traits) {
  return {.fixed_interval = config.destination.sync_interval,
          .batch_rows = config.destination.batch_rows,
          .batch_bytes = std::min(16 * kMiB, config.stream.buffer / 3),
          .time_share = traits.time_share,
          .least_writes_per_second = 1,
          .table_writes_per_second = traits.table_writes_per_second,
          .writes_per_second = config.destination.inserts_per_second};
}

// Whether its time is that of a small write. More rows take longer, and would get yet more time to
// gather in. A lone write's time may have been the source's.
bool shows_cost(const Writer::Job& job) {
  std::size_t bytes = 0;
  for (const ChannelBatch& part : job.parts) {
    for (const Chunk& chunk : part.chunks) bytes += chunk.rows.bytes();
  }
  return job.paced && !job.lone_for && bytes < kMiB / 4;
}

}  // namespace

Writer::Writer(Destination& destination, DestinationHealth& health, const Config& config)
    : destination_(destination),
      health_(health),
      budget_(config.stream.buffer),
      thread_count_(destination.traits().concurrent_writes),
      fresh_(config.destination.fresh),
      spool_directory_(spool_directory(config.stream)),
      policy_(flush_settings(config, destination.traits())),
      overlay_policy_(overlay_settings(config)) {}

void Writer::submit(Chunk chunk) {
  const bool apart = !chunk.complete() || chunk.channel->trouble().has_value();
  const bool to_overlay = fresh_ && !apart && !chunk.channel->keyless &&
                          chunk.channel->overlay.admit(chunk.rows, Clock::now());
  const std::lock_guard lock(mutex_);
  recount(*chunk.channel, 0, chunk.bytes());
  const LaneKey overlay{chunk.channel->target_id, nullptr, true};
  if (to_overlay) {
    enqueue(overlay, std::move(chunk), false);
    return;
  }
  // What has yet to be written to the overlay must not be overtaken.
  for (Chunk& earlier : take_queue(overlay, chunk.channel)) send_on(std::move(earlier), apart);
  // Nor may anything be overtaken by rows that are completed from their earlier versions.
  if (!chunk.complete()) {
    const LaneKey own = lane_for(*chunk.channel, true);
    for (Chunk& earlier : take_queue({chunk.channel->target_id}, chunk.channel)) {
      enqueue(own, std::move(earlier), false);
    }
  }
  send_on(std::move(chunk), apart);
}

std::deque<Chunk> Writer::take_queue(const LaneKey& key,
                                     const std::shared_ptr<TableChannel>& channel) {
  const auto lane = lanes_.find(key);
  if (lane == lanes_.end()) return {};
  return std::exchange(lane->second.queues[channel], {}).chunks;
}

void Writer::send_on(Chunk chunk, bool apart) {
  if (!chunk.in_overlay) ++chunk.channel->chunks_not_in_overlay;
  const LaneKey key = lane_for(*chunk.channel, apart);
  enqueue(key, std::move(chunk), false);
}

Writer::LaneKey Writer::lane_for(const TableChannel& channel, bool apart) const {
  LaneKey key{channel.target_id, &channel};
  // While a channel has a lane of its own, all its rows go there and so stay together.
  if (!apart && !lanes_.contains(key)) key.lone = nullptr;
  return key;
}

void Writer::enqueue(const LaneKey& key, Chunk chunk, bool due_now) {
  const TableChannel& channel = *chunk.channel;
  Lane& lane = lanes_[key];
  Queue& queue = lane.queues[chunk.channel];
  Clock::time_point& since = chunk.in_overlay ? queue.in_overlay_since : queue.since;
  const bool first = since == Clock::time_point::max();
  if (first) since = Clock::now();
  if (due_now) queue.since = {};
  queue.rows += chunk.row_count();
  queue.bytes += chunk.bytes();
  if (!lane.backoff.failing()) writable_bytes_ += chunk.bytes();
  // In the stream's order, whichever way they have come back.
  const auto place = std::ranges::upper_bound(queue.chunks, chunk.ack, {}, &Chunk::ack);
  queue.chunks.insert(place, std::move(chunk));
  if (first || channel.cancelled || under_pressure() || policy_.full(queue.rows, queue.bytes)) {
    wake();
  }
}

bool Writer::wait_for_room(const SourceLink& link, Clock::duration limit) {
  // A source that has little waiting may draw on a reserve, so that a stuck one stalls no other.
  const auto has_room = [&] {
    return buffered_ < budget_ ||
           (link.buffered_bytes < budget_ / 16 && buffered_ < budget_ + (budget_ / 2));
  };
  if (buffered_ < budget_ / 2) return true;
  std::unique_lock lock(mutex_);
  for (auto& [key, lane] : lanes_) {
    for (auto& [channel, queue] : lane.queues) {
      if (channel->overflows && !key.to_overlay) overflow(*channel, queue);
    }
  }
  return has_room_.wait_for(lock, limit, has_room);
}

// Small chunks are joined first, as each keeps some memory even with its rows on disk.
void Writer::overflow(TableChannel& channel, Queue& queue) {
  std::size_t in_memory = 0;
  for (const Chunk& chunk : queue.chunks) in_memory += chunk.disk.file ? 0 : chunk.bytes();
  if (in_memory < budget_ / 256) return;
  for (Chunk& chunk : std::exchange(queue.chunks, {})) {
    if (queue.chunks.empty() || !queue.chunks.back().join(chunk)) {
      queue.chunks.push_back(std::move(chunk));
      continue;
    }
    if (!chunk.in_overlay) --channel.chunks_not_in_overlay;
    channel.link->acks->release(chunk.ack);
  }
  std::shared_ptr<OverflowFile> file = overflow_file_.lock();
  if (!file)
    overflow_file_ = file = std::make_shared<OverflowFile>(std::in_place, spool_directory_);
  try {
    for (Chunk& chunk : queue.chunks) {
      if (!chunk.disk.file) chunk.move_to_disk(file);
    }
  } catch (const Error& error) {
    log::debug("{}: {}", channel.label(), error.what());
  }
  const std::size_t before = std::exchange(queue.bytes, 0);
  for (const Chunk& chunk : queue.chunks) queue.bytes += chunk.bytes();
  recount(channel, before, queue.bytes);
}

void Writer::reconsider() {
  const std::lock_guard lock(mutex_);
  wake();
}

void Writer::flush(const std::shared_ptr<TableChannel>& channel) {
  const std::lock_guard lock(mutex_);
  for (auto& [key, lane] : lanes_) {
    const auto queue = lane.queues.find(channel);
    if (queue != lane.queues.end() && !queue->second.chunks.empty()) queue->second.flush = true;
  }
  wake();
}

void Writer::set_active_parts(const std::map<std::string, std::size_t>& parts) {
  const std::lock_guard lock(mutex_);
  policy_.set_active_parts(parts);
}

WriteBudget Writer::write_budget() const {
  const std::lock_guard lock(mutex_);
  WriteBudget tightest{policy_.writes_per_second()};
  for (const auto& [key, lane] : lanes_) {
    if (!readiness(key, lane).paced) continue;
    const FlushPolicy& policy = key.to_overlay ? overlay_policy_ : policy_;
    for (const auto& [channel, queue] : lane.queues) {
      if (queue.since == Clock::time_point::max() || queue.since == Clock::time_point{}) continue;
      const std::chrono::duration<double> wait = policy.budget_wait(key.target_id, queue.since);
      if (wait.count() > tightest.wait_seconds)
        tightest = {policy.writes_per_second(), wait.count()};
    }
  }
  return tightest;
}

std::shared_ptr<OverlayRoom> Writer::overlay_room(const std::string& target_id) {
  const std::lock_guard lock(mutex_);
  return overlay_rooms_.try_emplace(target_id, std::make_shared<OverlayRoom>()).first->second;
}

void Writer::release(const Chunk& chunk) {
  if (!chunk.in_overlay) --chunk.channel->chunks_not_in_overlay;
  recount(*chunk.channel, chunk.bytes(), 0);
  chunk.channel->link->acks->release(chunk.ack);
  has_room_.notify_all();
}

std::optional<Writer::Job> Writer::take_due_job() {
  const std::lock_guard lock(mutex_);
  Clock::time_point wake_at;
  return next_job(wake_at);
}

void Writer::serve(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  while (!stop.stop_requested()) {
    auto wake_at = Clock::now() + std::chrono::hours(1);
    if (std::optional<Job> job = next_job(wake_at)) {
      // Another thread must now watch for what is due next.
      wake();
      lock.unlock();
      run(*job);
      job.reset();
      lock.lock();
    } else {
      has_work_.wait_until(lock, stop, wake_at, [this, seen = news_] { return news_ != seen; });
    }
  }
}

Writer::Readiness Writer::readiness(const LaneKey& key, const Lane& lane) const {
  constexpr auto kNotDue = Clock::time_point::max();
  const FlushPolicy& policy = key.to_overlay ? overlay_policy_ : policy_;
  Readiness ready;
  std::size_t rows = 0;
  bool hurry = false;
  auto paced_due = kNotDue;
  for (const auto& [channel, queue] : lane.queues) {
    if (!channel->is_open() || !key.lets_go(*channel)) continue;
    rows += queue.rows;
    ready.bytes += queue.bytes;
    if (queue.since != kNotDue) {
      const auto since = channel->history ? queue.since + FlushPolicy::kHistoryWait : queue.since;
      paced_due = std::min(paced_due, policy.due(key.target_id, since));
    }
    if (queue.in_overlay_since != kNotDue)
      paced_due = std::min(paced_due, policy.due_in_overlay(key.target_id, queue.in_overlay_since,
                                                            queue.chunks.size()));
    hurry = hurry || queue.flush || channel->hurry || channel->link->hurry ||
            channel->link->awaited_checkpoint != 0;
  }
  const bool full = policy.full(rows, ready.bytes);
  if (rows == 0 || (lane.in_flight > 0 && (!full || lane.backoff.failing()))) return ready;
  // A source that has gone silent must not tie up every thread.
  if (key.lone != nullptr && 2 * key.lone->link->lone_writes >= thread_count_) return ready;
  ready.paced = !full && !hurry && !under_pressure() && !lane.backoff.failing();
  ready.due =
      std::max({ready.paced ? paced_due : Clock::time_point{}, lane.backoff.next(), quiet_until_});
  return ready;
}

void Writer::tidy_lanes() {
  const auto spent = [this](const auto& entry) {
    const auto& [channel, queue] = entry;
    if (!channel->cancelled) return queue.chunks.empty();
    for (const Chunk& chunk : queue.chunks) release(chunk);
    return true;
  };
  writable_bytes_ = 0;
  for (auto& [key, lane] : lanes_) {
    std::erase_if(lane.queues, spent);
    if (lane.backoff.failing()) continue;
    for (const auto& [channel, queue] : lane.queues) writable_bytes_ += queue.bytes;
  }
  std::erase_if(lanes_, [](const auto& entry) {
    return entry.second.queues.empty() && entry.second.in_flight == 0;
  });
}

std::optional<Writer::Job> Writer::next_job(Clock::time_point& wake_at) {
  tidy_lanes();
  // Short of memory, the largest goes first. Otherwise the one that has waited longest does.
  const auto now = Clock::now();
  auto best = lanes_.end();
  Readiness best_ready;
  for (auto lane = lanes_.begin(); lane != lanes_.end(); ++lane) {
    const Readiness ready = readiness(lane->first, lane->second);
    if (ready.due > now) {
      wake_at = std::min(wake_at, ready.due);
    } else if (best == lanes_.end() ||
               (under_pressure() ? ready.bytes > best_ready.bytes
                                 : lane->second.oldest() < best->second.oldest())) {
      best = lane;
      best_ready = ready;
    }
  }
  if (best == lanes_.end()) return std::nullopt;
  auto& [key, lane] = *best;
  if (best_ready.paced) (key.to_overlay ? overlay_policy_ : policy_).wrote(key.target_id, now);
  ++lane.in_flight;
  std::shared_ptr<SourceLink> lone_for = key.lone == nullptr ? nullptr : key.lone->link;
  if (lone_for) ++lone_for->lone_writes;
  return Job{key, take(key, lane), std::move(lone_for), best_ready.paced};
}

std::vector<ChannelBatch> Writer::take(const LaneKey& key, Lane& lane) {
  std::vector<ChannelBatch> parts;
  std::size_t rows = 0;
  std::size_t bytes = 0;
  for (auto& [channel, queue] : lane.queues) {
    if (!key.lets_go(*channel)) continue;
    ChannelBatch part{TableChannel::enter(channel), {}};
    // A write may be full before a busy member's turn ends, but every member gets in.
    while (part.pass && !queue.chunks.empty() &&
           (part.chunks.empty() || !policy_.full(rows, bytes))) {
      const Chunk& chunk = part.chunks.emplace_back(std::move(queue.chunks.front()));
      queue.chunks.pop_front();
      queue.rows -= chunk.row_count();
      queue.bytes -= chunk.bytes();
      rows += chunk.row_count();
      bytes += chunk.bytes() + chunk.disk.bytes;
    }
    if (queue.chunks.empty()) queue = {};
    if (part.chunks.empty()) continue;
    ++(key.to_overlay ? channel->writes_to_overlay : channel->writes_to_table);
    parts.push_back(std::move(part));
  }

  return parts;
}

void Writer::write_to_table(Job& job) {
  const auto started = Clock::now();
  std::optional<Error> failure;
  try {
    for (ChannelBatch& part : job.parts) std::ranges::for_each(part.chunks, &Chunk::read_from_disk);
    // A lone write may be waiting for the source.
    std::optional<ReplyWatch::Request> request;
    if (!job.lone_for) request.emplace(replies_);
    const std::size_t rows = ship(job.parts, destination_, health_);
    if (!job.parts.empty()) record(job, rows, Clock::now() - started);
  } catch (const std::exception& error) {
    failure = as_error(error);
  }

  const std::lock_guard lock(mutex_);
  Lane& lane = lanes_.at(job.lane);
  --lane.in_flight;
  if (job.lone_for) --job.lone_for->lone_writes;
  for (const ChannelBatch& part : job.parts) --part.pass->channel().writes_to_table;
  if (failure) {
    put_back(job, *failure);
    return;
  }
  lane.backoff.succeeded();
  if (shows_cost(job)) policy_.took(job.lane.target_id, Clock::now() - started);
  stored_since_failure_ = true;
  for (const ChannelBatch& part : job.parts) {
    for (const Chunk& chunk : part.chunks) release(chunk);
  }
}

void Writer::write_to_overlay(Job& job) {
  const auto started = Clock::now();
  std::optional<std::string> failure;
  try {
    const ReplyWatch::Request request(replies_);
    write_overlay(job.parts, destination_);
  } catch (const std::exception& error) {
    failure = error.what();
  }

  const std::lock_guard lock(mutex_);
  --lanes_.at(job.lane).in_flight;
  if (!failure && shows_cost(job)) overlay_policy_.took(job.lane.target_id, Clock::now() - started);
  if (!std::exchange(overlay_failing_, failure.has_value()) && failure) {
    log::warn("cannot write to an overlay, so changes show once they are stored: {}", *failure);
  }
  for (ChannelBatch& part : job.parts) {
    TableChannel& channel = part.pass->channel();
    --channel.writes_to_overlay;
    if (failure) channel.overlay.rest(Clock::now());
    for (Chunk& chunk : part.chunks) {
      chunk.in_overlay = !failure;
      if (!failure) channel.link->acks->mark_shown(chunk.ack);
      send_on(std::move(chunk), false);
    }
  }
}

void Writer::put_back(Job& job, const Error& error) {
  const auto now = Clock::now();
  const bool rejected = concerns_one_table(error);
  // Which member's row was refused shows once each is tried alone.
  const bool blame_unknown = rejected && job.parts.size() > 1;
  const bool apart = rejected || job.lane.lone != nullptr;
  // A lane that keeps failing has its own backoff, and must not keep pausing the others.
  const bool again = lanes_.at(job.lane).backoff.failing() && stored_since_failure_;
  if (!health_.get().empty() && !again) quiet_until_ = now + kQuietAfterFailure;
  stored_since_failure_ = false;
  if (!apart) lanes_.at(job.lane).backoff.failed(now);

  for (ChannelBatch& part : job.parts) {
    TableChannel& channel = part.pass->channel();
    if (!blame_unknown && channel.failed(error)) {
      log_retry(channel.label(), error, error.what());
      channel.link->monitor->bell.ring();
    }
    for (Chunk& chunk : std::views::reverse(part.chunks)) {
      if (chunk.disk.file) chunk.rows = RowBatch(chunk.rows.width());
      enqueue(lane_for(channel, apart), std::move(chunk), true);
    }
    if (apart && !blame_unknown) lanes_.at({channel.target_id, &channel}).backoff.failed(now);
  }
}

void Writer::record(const Job& job, std::size_t rows_pushed, Clock::duration took) {
  BatchRecord batch{std::chrono::system_clock::now(), job.parts[0].pass->target().spec().name};
  batch.rows_pushed = rows_pushed;
  batch.write_seconds = std::chrono::duration<double>(took).count();
  for (const ChannelBatch& part : job.parts) {
    TableChannel& channel = part.pass->channel();
    // Rows that were waiting elsewhere when a write was refused prove nothing about that one.
    const std::optional<Trouble> trouble = channel.trouble();
    const bool refused = trouble && (trouble->fault == Fault::kRejected || trouble->premature);
    const bool retried = trouble && (!refused || job.lane.lone != nullptr);
    if (retried && channel.succeeded()) log::info("{}: writing again", channel.label());
    channel.last_stored = Clock::now() - took;
    channel.monitor.get()->with([](TableStatus& status) { ++status.batches; });
    channel.link->monitor->status.with([&](SourceStatus& status) {
      for (const Chunk& chunk : part.chunks) {
        const double lag = seconds_since(chunk.first_commit);
        const auto* bound = std::ranges::lower_bound(LagHistogram::kBounds, lag);
        status.lag.counts.at(static_cast<std::size_t>(bound - LagHistogram::kBounds.begin())) +=
            chunk.changes;
        status.lag.sum_seconds += lag * static_cast<double>(chunk.changes);
        batch.lag_seconds = std::max(batch.lag_seconds, lag);
        batch.rows_pulled += chunk.changes;
        batch.bytes += chunk.rows.text_bytes();
      }
    });
  }
  recent_.with([&](std::vector<BatchRecord>& recent) {
    if (recent.size() == kRecentBatches) recent.erase(recent.begin());
    recent.push_back(batch);
  });
}

}  // namespace walferry
