#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "base/each_of.h"
#include "base/executor.h"
#include "load/load_batch.h"
#include "postgres/table/copy.h"
#include "postgres/table/lookup.h"
#include "write/write_request.h"

namespace walferry {

// Reads a source's tables. Each method is the function of its name in `postgres`, on a connection
// of its own. Thread-safe.
class TableSource {
 public:
  virtual ~TableSource() = default;

  // Gives the request a snapshot, which lasts as long as the result.
  [[nodiscard]] virtual std::shared_ptr<const postgres::Snapshot> export_snapshot(
      postgres::CopyRequest& request) = 0;
  [[nodiscard]] virtual std::optional<postgres::Extent> measure(
      const postgres::CopyRequest& request, postgres::Oid leaf) = 0;
  [[nodiscard]] virtual std::optional<Checksum> copy_range(const postgres::CopyRequest& request,
                                                           const postgres::Extent& extent,
                                                           std::uint64_t index,
                                                           const postgres::RangeSink& sink) = 0;
  [[nodiscard]] virtual Checksum sum_rows(const postgres::CopyRequest& request) = 0;
  [[nodiscard]] virtual std::vector<std::size_t> keys_in_partition(
      const postgres::LookupRequest& request, const RowBatch& keys) = 0;
  // The places of the keys that have a row. No crash of the source brings one of the others back.
  [[nodiscard]] virtual std::vector<std::size_t> keys_present(
      const postgres::LookupRequest& request, const RowBatch& keys) = 0;
};

// Ends a read of the destination whose rows cannot be written for now.
struct ChannelClosed {};

// What a load's tasks work with. They may run on after their session has ended.
struct LoadTools {
  Destination& destination;
  DestinationHealth& health;
  SpareBatches& spare_batches;
  std::shared_ptr<TableSource> source;
  std::shared_ptr<Executor> executor;
  std::size_t threads = 1;

  // Waits while DDL keeps the channel closed. Null if that lasts, as other tables need the thread.
  [[nodiscard]] std::unique_ptr<TableChannel::Pass> enter(
      const std::shared_ptr<TableChannel>& channel) const {
    for (const auto deadline = Clock::now() + std::chrono::seconds(5);
         !channel->cancelled && Clock::now() < deadline;
         executor->pause(std::chrono::milliseconds(20))) {
      if (auto pass = TableChannel::enter(channel)) return pass;
    }
    return nullptr;
  }

  // In one write. They have the columns of `spec`. Returns false if the channel stayed closed.
  // `time` is for a history.
  [[nodiscard]] bool write(const std::shared_ptr<TableChannel>& channel, const TableSpec& spec,
                           const RowBatch& rows, Moment time = 0) const {
    if (rows.empty()) return true;
    const std::unique_ptr<TableChannel::Pass> pass = enter(channel);
    if (!pass) return false;
    const RowBatch shaped =
        reshape(rows, each_of(spec.columns, &Column::id), pass->target().spec());
    const CommitTime commit{.time = time};
    Delivery delivery{.target = &pass->target(), .rows = &shaped, .times = {&commit, 1}};
    write_rows(destination, {&delivery, 1}, health);
    channel->stored(shaped.rows(), delivery);
    return true;
  }
};

}  // namespace walferry
