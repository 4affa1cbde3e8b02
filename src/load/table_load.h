#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <vector>

#include "config/config.h"
#include "destination/destination.h"
#include "load/load_tools.h"
#include "plan/desired_table.h"
#include "postgres/table/copy.h"
#include "state/record.h"

namespace walferry {

// One attempt at copying a load's remaining ranges, on the shared loader threads. It ends at the
// first failure, or when it is cancelled; the next attempt resumes from its progress.
class TableLoad : public std::enable_shared_from_this<TableLoad> {
 public:
  struct Progress {
    LoadState state;
    std::uint64_t pages_done = 0;
    std::uint64_t pages_total = 0;
    std::uint64_t rows = 0;
    // Of the ranges that this attempt has finished.
    Checksum checksum = 0;
    Clock::duration busy{};
    bool ended = false;
    // It has ended with every range stored.
    bool complete = false;
    std::optional<Error> failure;
    // Leaves that are gone or have a new file, so that their page numbers mean nothing now.
    std::set<postgres::Oid> outdated;
    // With one snapshot, from when that has been taken.
    std::shared_ptr<const InsertSum::Reading> reading;
  };

  // Unless a key makes up for rows that move between ranges, all are read from `one_snapshot`.
  TableLoad(std::shared_ptr<TableChannel> channel, TargetPtr target, postgres::CopyRequest request,
            LoadState state, bool one_snapshot);

  void start(const LoadTools& tools);
  [[nodiscard]] Progress progress() const;
  // No write begins after this.
  void cancel() { cancelled_ = true; }

 private:
  struct Range {
    std::uint64_t number = 0;
    postgres::Extent extent;
    std::uint64_t index = 0;

    [[nodiscard]] std::uint64_t pages() const;
  };
  struct CalledOff {};

  void submit(void (TableLoad::*step)());
  void run(void (TableLoad::*step)());
  void prepare();
  void copy_next();
  [[nodiscard]] std::optional<Range> claim();
  void store(LoadBatch& batch);
  void write(LoadBatch& batch);

  const std::shared_ptr<TableChannel> channel_;
  // It outlasts DDL that only adds columns. The attempt is cancelled for any other.
  const TargetPtr target_;
  const bool one_snapshot_;
  const CommitTime commit_;
  std::optional<LoadTools> tools_;
  postgres::CopyRequest request_;
  std::shared_ptr<const postgres::Snapshot> snapshot_;
  std::atomic<bool> cancelled_{false};
  std::atomic<std::size_t> tasks_held_back_{0};
  // Set before the first range is copied.
  bool bulk_ = false;

  mutable std::mutex mutex_;
  Progress progress_;
  std::vector<Range> left_;  // The next one last.
  std::size_t tasks_ = 0;
};

// What to read at the source for a target's rows. It has no version and no snapshot.
[[nodiscard]] postgres::CopyRequest copy_request(const DesiredTable& desired, const Target& target,
                                                 const StreamConfig& stream);

}  // namespace walferry
