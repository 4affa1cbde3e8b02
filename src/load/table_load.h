#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "write/table_channel.h"
#include "pipeline/services.h"
#include "state/record.h"
#include "postgres/table/copy.h"

namespace walferry {

// One attempt at copying a table's remaining ranges, on the shared loader threads. It ends at the
// first failure, or when it is cancelled; the next attempt resumes from its progress.
class TableLoad : public std::enable_shared_from_this<TableLoad> {
 public:
  struct Progress {
    LoadState state;
    std::uint64_t pages_done = 0;
    std::uint64_t pages_total = 0;
    std::uint64_t rows = 0;
    // Of the ranges that this attempt has finished.
    postgres::Checksum checksum = 0;
    Clock::duration busy{};
    bool ended = false;
    std::optional<Error> failure;
    // The table's file changed, so the page numbers mean nothing now.
    bool outdated = false;
  };

  // Without a stream to bring the rows that move between ranges, all are read from one snapshot.
  [[nodiscard]] static std::shared_ptr<TableLoad> start(Services& services,
                                                        std::shared_ptr<TableChannel> channel,
                                                        TargetPtr target,
                                                        postgres::CopyRequest request,
                                                        LoadState state, bool one_snapshot);
  [[nodiscard]] Progress progress() const;
  void cancel() { cancelled_ = true; }

  TableLoad(Services& services, std::shared_ptr<TableChannel> channel, TargetPtr target,
            postgres::CopyRequest request, LoadState state);

 private:
  struct Range {
    std::uint64_t number = 0;
    postgres::Extent extent;
    std::uint64_t index = 0;

    [[nodiscard]] std::uint64_t pages() const;
  };

  void submit(void (TableLoad::*step)());
  void hold_snapshot();
  void prepare();
  void copy_next();
  [[nodiscard]] std::optional<Range> claim();
  void store(LoadBatch& batch);

  Services& services_;
  const std::shared_ptr<TableChannel> channel_;
  // The spec stays as it is: DDL during a load starts the load again.
  const TargetPtr target_;
  postgres::CopyRequest request_;
  std::unique_ptr<postgres::Connection> snapshot_holder_;

  std::atomic<bool> cancelled_{false};
  // Set before the first range is copied.
  bool bulk_ = false;

  mutable std::mutex mutex_;
  Progress progress_;
  std::vector<Range> left_;  // The next one last.
  std::size_t tasks_ = 0;
};

}  // namespace walferry
