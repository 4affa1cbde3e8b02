#pragma once

#include <atomic>
#include <cstddef>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "base/error.h"
#include "base/timing.h"
#include "destination/destination.h"
#include "model/hashing.h"
#include "postgres/client/pool.h"
#include "state/ack_tracker.h"
#include "state/record.h"
#include "status/source_monitor.h"
#include "write/insert_sum.h"
#include "write/overlay_share.h"
#include "write/trouble.h"

namespace walferry {

// What writers and loaders need of a session. They may still hold it after the session has ended.
struct SourceLink {
  SourceLink(std::string source_name, const postgres::Endpoint& endpoint,
             std::shared_ptr<SourceMonitor> source_monitor)
      : source(std::move(source_name)), pool(endpoint), monitor(std::move(source_monitor)) {}

  // Notes that what was read from a table may reflect the log up to `position`.
  void has_read(Lsn position) {
    Lsn known = read_horizon;
    while (known < position && !read_horizon.compare_exchange_weak(known, position)) {
    }
  }

  const std::string source;
  postgres::Pool pool;
  const std::shared_ptr<SourceMonitor> monitor;
  const std::shared_ptr<AckTracker> acks = std::make_shared<AckTracker>();
  // Whether rows come through a postgres::Charset. Set before the first is read.
  std::atomic<bool> decodes_text{false};
  std::atomic<Lsn> read_horizon{0};
  std::atomic<std::size_t> buffered_bytes{0};
  // Writes in flight from lanes of their own, which may be waiting for this source.
  std::atomic<std::size_t> lone_writes{0};
  // Write without waiting for the flush policy.
  std::atomic<bool> hurry{false};
  // Unless 0, reading goes on only once a checkpoint has this position.
  std::atomic<Lsn> awaited_checkpoint{0};
};

// The way from one source table into one physical table. Cancelling it drops all that waits in it.
// Thread-safe.
class TableChannel {
 public:
  // Keeps DDL away from the target while rows are written to it.
  class Pass {
   public:
    Pass(std::shared_ptr<TableChannel> channel, TargetPtr target)
        : channel_(std::move(channel)), target_(std::move(target)) {}
    ~Pass() {
      const std::lock_guard lock(channel_->mutex_);
      if (--channel_->inside_ == 0 && !channel_->target_) channel_->link->monitor->bell.ring();
    }
    Pass(const Pass&) = delete;
    Pass& operator=(const Pass&) = delete;

    [[nodiscard]] TableChannel& channel() const { return *channel_; }
    [[nodiscard]] const Target& target() const { return *target_; }

   private:
    std::shared_ptr<TableChannel> channel_;
    TargetPtr target_;
  };

  // It is closed until it is given a target.
  TableChannel(std::shared_ptr<SourceLink> source_link, std::shared_ptr<TableMonitor> table_monitor,
               const TableRecord& state, std::shared_ptr<OverlayRoom> overlay_room,
               HashSecret hash_secret)
      : link(std::move(source_link)),
        table(state.shape.oid),
        partitioned(state.shape.partitioned),
        keyless(state.spec.keyless()),
        history(state.spec.history != 0),
        target_id(state.target_id),
        secret(std::move(hash_secret)),
        overlay(std::move(overlay_room)),
        insert_sum({state.checksum.value_or(0), state.summed_up_to}),
        monitor(std::move(table_monitor)) {}

  // Null while it is closed.
  [[nodiscard]] static std::unique_ptr<Pass> enter(const std::shared_ptr<TableChannel>& channel) {
    const std::lock_guard lock(channel->mutex_);
    if (!channel->target_) return nullptr;
    ++channel->inside_;
    return std::make_unique<Pass>(channel, channel->target_);
  }
  // Lets no more writers in. Returns whether all have left; if not, the last one rings the bell.
  bool close() {
    const std::lock_guard lock(mutex_);
    target_.reset();
    return inside_ == 0;
  }
  void open(TargetPtr target) {
    const std::lock_guard lock(mutex_);
    target_ = std::move(target);
  }
  [[nodiscard]] bool is_open() const {
    const std::lock_guard lock(mutex_);
    return target_ != nullptr;
  }

  // Has the writer drop all that waits.
  void cancel();

  // Returns whether this is news.
  bool failed(const Error& error);
  // Returns whether it had been failing.
  bool succeeded();
  [[nodiscard]] std::optional<Trouble> trouble() const {
    const std::lock_guard lock(mutex_);
    return trouble_;
  }

  // Counts a write that succeeded, and logs the values that it altered.
  void stored(std::size_t rows, Delivery& delivery) const;
  // As in "jp: app.orders", for the log.
  [[nodiscard]] std::string label() const {
    return monitor.get()->with(
        [&](const TableStatus& status) { return label_of(link->source, status); });
  }

  const std::shared_ptr<SourceLink> link;
  const postgres::Oid table;
  const bool partitioned;
  const bool keyless;
  const bool history;
  // Channels with the same one can share a write.
  const std::string target_id;
  const HashSecret secret;
  OverlayShare overlay;
  InsertSum insert_sum;
  // As in TableRecord.
  Guarded<std::vector<Cut>> cuts;
  // The commit of the last removal that the stream has brought.
  std::atomic<Lsn> last_removal{0};

  Guarded<std::shared_ptr<TableMonitor>> monitor;
  std::atomic<bool> cancelled{false};
  // It is held up while others are not, so its changes go to disk rather than fill the buffer.
  std::atomic<bool> overflows{false};
  // Rows that the source has thrown away may stay in the copy.
  std::atomic<bool> keeps_rows{false};
  // Set while some of those are only in another table. It brings the rows with these keys over.
  // The keys are as the source has them.
  using CarryKeys =
      std::function<void(Destination&, const Target&, const RowBatch& keys, const HashSecret&)>;
  Guarded<CarryKeys> carry_keys;
  // For a history: the last commit that the stream has brought.
  std::atomic<Lsn> last_commit{0};
  // For a history, while it is loaded. A change among these commits cannot take a large value from
  // the row's previous version, which may be missing, outdated, or read after that change.
  struct Unsettled {
    Lsn from = 0;
    Lsn below = 0;
    // One has taken a value from the source instead.
    bool asked_source = false;
  };
  Guarded<Unsettled> unsettled;
  // The position of the table's latest load or TRUNCATE.
  std::atomic<Lsn> loaded_at{0};
  // How many partitions or children the table has.
  std::atomic<std::size_t> leaves{0};
  // As SourceLink::hurry.
  std::atomic<bool> hurry{false};
  std::atomic<std::size_t> buffered_bytes{0};
  // When the last write that succeeded began.
  std::atomic<Clock::time_point> last_stored{};
  // Under the writer's lock. They keep a channel's changes in order where that matters.
  std::ptrdiff_t chunks_not_in_overlay = 0;
  int writes_to_overlay = 0;
  int writes_to_table = 0;

 private:
  mutable std::mutex mutex_;
  TargetPtr target_;
  std::size_t inside_ = 0;
  std::optional<Trouble> trouble_;
};

// Adds the values in which postgres::Charset has escaped a character. Only for rows that a Charset
// has decoded: in a UTF8 database, the same code points are the application's own.
void count_escapes(const TableSpec& spec, const RowBatch& rows,
                   std::vector<Alteration>& alterations);

}  // namespace walferry
