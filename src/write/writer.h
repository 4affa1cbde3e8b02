#pragma once

#include <algorithm>
#include <condition_variable>
#include <cstddef>
#include <deque>
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "base/timing.h"
#include "config/config.h"
#include "status/reply_watch.h"
#include "status/status.h"
#include "write/chunk.h"
#include "write/flush_policy.h"
#include "write/write_request.h"

namespace walferry {

// Holds the changes of all sources within one memory budget, and writes them when the flush policy
// says so. A chunk is tried until it is stored, which releases its pending ack, or its channel is
// cancelled. With `fresh`, a chunk for which the overlay has room is written there first, in one
// try. Thread-safe.
class Writer {
 public:
  // What can go into one write: a target's rows, from all its channels or from one that is kept
  // apart because it fails or its rows are not complete. Such a channel's writes go one after the
  // other.
  struct LaneKey {
    std::string target_id;
    const TableChannel* lone = nullptr;
    bool to_overlay = false;

    [[nodiscard]] bool lets_go(const TableChannel& channel) const {
      if (to_overlay) return channel.chunks_not_in_overlay == 0;
      return channel.writes_to_overlay == 0 && (lone == nullptr || channel.writes_to_table == 0);
    }
    auto operator<=>(const LaneKey&) const = default;
  };
  struct Job {
    LaneKey lane;
    std::vector<ChannelBatch> parts;
    std::shared_ptr<SourceLink> lone_for;
    // It is a small write, which has waited for the flush policy.
    bool paced = false;
  };

  Writer(Destination& destination, DestinationHealth& health, const Config& config);

  // Never waits, so the budget can be passed by what a stream had in hand.
  void submit(Chunk chunk);
  // Whether there is room for more from this source, after waiting up to `limit` for it.
  [[nodiscard]] bool wait_for_room(const SourceLink& link, Clock::duration limit);
  // After a channel is opened, cancelled or hurried.
  void reconsider();
  // Makes what waits of this channel due now.
  void flush(const std::shared_ptr<TableChannel>& channel);
  // See RowWriter::active_parts.
  void set_active_parts(const std::map<std::string, std::size_t>& parts);
  [[nodiscard]] std::shared_ptr<OverlayRoom> overlay_room(const std::string& target_id);

  // What each writer thread does: it runs the jobs as they fall due.
  void serve(const std::stop_token& stop);
  // The same in single steps. A job that is taken must be run.
  [[nodiscard]] std::optional<Job> take_due_job();
  void run(Job& job) { job.lane.to_overlay ? write_to_overlay(job) : write_to_table(job); }

  [[nodiscard]] std::size_t buffered_bytes() const { return buffered_; }
  [[nodiscard]] std::size_t budget() const { return budget_; }
  [[nodiscard]] WriteBudget write_budget() const;
  [[nodiscard]] std::vector<BatchRecord> recent_batches() const { return recent_.get(); }
  // For the destination. Others may add their requests to the writer's own.
  [[nodiscard]] ReplyWatch& replies() const { return replies_; }

 private:
  struct Queue {
    std::deque<Chunk> chunks;
    std::size_t rows = 0;
    std::size_t bytes = 0;
    // When the first row came that readers do not have, and the first that they have. Rows
    // that are to be tried again count as having come at the clock's start.
    Clock::time_point since = Clock::time_point::max();
    Clock::time_point in_overlay_since = Clock::time_point::max();
    // It is due now, until it has been emptied.
    bool flush = false;
  };
  struct Lane {
    std::map<std::shared_ptr<TableChannel>, Queue> queues;
    std::size_t in_flight = 0;
    Backoff backoff{std::chrono::seconds(2)};

    [[nodiscard]] Clock::time_point oldest() const {
      auto since = Clock::time_point::max();
      for (const auto& [channel, queue] : queues)
        since = std::min({since, queue.since, queue.in_overlay_since});
      return since;
    }
  };
  struct Readiness {
    Clock::time_point due = Clock::time_point::max();
    std::size_t bytes = 0;
    bool paced = false;
  };

  [[nodiscard]] std::optional<Job> next_job(Clock::time_point& wake_at);
  void tidy_lanes();
  [[nodiscard]] Readiness readiness(const LaneKey& key, const Lane& lane) const;
  [[nodiscard]] std::vector<ChannelBatch> take(const LaneKey& key, Lane& lane);
  void write_to_table(Job& job);
  void write_to_overlay(Job& job);
  void overflow(TableChannel& channel, Queue& queue);
  void record(const Job& job, std::size_t rows_pushed, Clock::duration took);
  void put_back(Job& job, const Error& error);
  [[nodiscard]] LaneKey lane_for(const TableChannel& channel, bool apart) const;
  // To the durable write.
  void send_on(Chunk chunk, bool apart);
  void enqueue(const LaneKey& key, Chunk chunk, bool due_now);
  [[nodiscard]] std::deque<Chunk> take_queue(const LaneKey& key,
                                             const std::shared_ptr<TableChannel>& channel);
  void release(const Chunk& chunk);
  void recount(TableChannel& channel, std::size_t bytes_before, std::size_t bytes_now) {
    for (auto* count : {&buffered_, &channel.buffered_bytes, &channel.link->buffered_bytes})
      *count += bytes_now - bytes_before;
  }
  void wake() {
    ++news_;
    has_work_.notify_one();
  }
  [[nodiscard]] bool under_pressure() const {
    return writable_bytes_ >= budget_ / 2 ||
           (buffered_ >= budget_ && writable_bytes_ >= budget_ / 16);
  }

  Destination& destination_;
  DestinationHealth& health_;
  const std::size_t budget_;
  const std::size_t thread_count_;
  const bool fresh_;
  const std::string spool_directory_;
  Guarded<std::vector<BatchRecord>> recent_;
  mutable ReplyWatch replies_;

  mutable std::mutex mutex_;
  std::condition_variable_any has_work_;
  std::condition_variable has_room_;
  std::uint64_t news_ = 0;
  FlushPolicy policy_;
  FlushPolicy overlay_policy_;
  bool overlay_failing_ = false;
  std::map<LaneKey, Lane> lanes_;
  std::atomic<std::size_t> buffered_{0};
  // What waits in lanes that are not failing.
  std::size_t writable_bytes_ = 0;
  // An outage fails every table's writes, and they must not all knock at once.
  Clock::time_point quiet_until_;
  bool stored_since_failure_ = false;
  std::map<std::string, std::shared_ptr<OverlayRoom>> overlay_rooms_;
  std::weak_ptr<OverflowFile> overflow_file_;
};

}  // namespace walferry
