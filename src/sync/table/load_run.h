#pragma once

#include <future>
#include <memory>
#include <optional>
#include <set>
#include <string>

#include "sync/table/routed_channel.h"

namespace walferry {

// Whether the record's load must leave the floor where it is; see KeptRecord.
[[nodiscard]] bool spares_kept_rows(const TableRecord& record, const DesiredTable& desired);

// Takes one load from its position to its end. No I/O.
//
// The stream has every commit from the position on. A commit below it may not be visible yet, and
// a transaction older than the table's publication may never be sent; once both kinds have ended,
// any later snapshot has them. A row that changes after that comes by the stream with a higher
// version, so it does not matter which ranges see it.
//
// The same holds for columns. The look that follows those transactions shows every column that had
// values below the position, and the stream brings all values of one that is added later. So plain
// DDL does not disturb a load. Other DDL does, and a copy counts only once a later look has let it
// stand.
//
// With no stream, or no key to make one row of two, all ranges are read from one snapshot. A Cut
// then says which commits from the position on it has seen.
class LoadRun {
 public:
  enum class Stage : std::uint8_t {
    kAwaitingWriters,
    kQueued,
    kCopying,
    kLooking,
    // Until the stream has brought the rows that moved between ranges.
    kCatchingUp,
    // See CarriedRows.
    kCarrying,
    // See VanishedRows.
    kClearing,
    // A history needs a position that is past all that has been read; see Baseline.
    kSettling,
    kDone,
    // Ranges from two snapshots do not make a copy.
    kSpoiled,
  };

  struct Table {
    TableRecord& record;
    const DesiredTable& desired;
    const TargetPtr& target;
    RoutedChannel& channel;
    // Called when the record's load has progressed.
    std::function<void()> progressed;
    // Called when the record has got the load's cut.
    std::function<void()> cut;
  };

  // An earlier session may have written some rows of a load that is `resumed`.
  LoadRun(const Context& context, bool resumed);
  ~LoadRun() { interrupt(); }
  LoadRun(const LoadRun&) = delete;
  LoadRun& operator=(const LoadRun&) = delete;

  // Goes through as many stages as it can. Throws what stopped an attempt; a later call makes
  // another.
  void step(Tick& tick, const Table& table);
  // The ranges that are not stored yet will be read again, with the columns of that time.
  void interrupt();

  [[nodiscard]] Stage stage() const { return stage_; }
  [[nodiscard]] bool copying() const { return attempt_ && !attempt_->progress().ended; }
  [[nodiscard]] std::uint64_t rows() const {
    return attempt_ ? rows_ + attempt_->progress().rows : rows_;
  }
  [[nodiscard]] Clock::time_point began() const { return began_; }
  // How long the loader threads have worked.
  [[nodiscard]] Clock::duration busy() const {
    return attempt_ ? busy_ + attempt_->progress().busy : busy_;
  }
  // Of the watched leaves' rows. None unless one attempt has read them all.
  [[nodiscard]] std::optional<Checksum> checksum() const { return checksum_; }
  // Null until there is one snapshot.
  [[nodiscard]] const InsertSum::Reading* reading() const { return reading_.get(); }
  // For a history, once it is done. None if the load has changed nothing.
  [[nodiscard]] const std::optional<Baseline>& baseline() const { return baseline_; }

 private:
  // Each gives the next stage, or its own.
  [[nodiscard]] Stage await_writers(Tick& tick, const Table& table);
  [[nodiscard]] Stage start_attempt(Tick& tick, const Table& table);
  [[nodiscard]] Stage follow_attempt(const Table& table);
  [[nodiscard]] Stage look(Tick& tick, const Table& table);
  [[nodiscard]] Stage carry(Tick& tick, const Table& table);
  [[nodiscard]] Stage clear(Tick& tick, const Table& table);
  [[nodiscard]] Stage settle(Tick& tick, const Table& table);
  [[nodiscard]] bool has_stream(const TableRecord& record) const {
    return context_.setup.streams() && record.shape.method != Method::kRecopy;
  }
  [[nodiscard]] bool writers_have_ended(const Observation& seen, const TableRecord& record);

  const Context& context_;
  const bool resumed_;
  const Clock::time_point began_ = Clock::now();
  Stage stage_ = Stage::kAwaitingWriters;
  Ticket ticket_;
  Ticket snapshot_ticket_;

  std::optional<std::set<std::string>> awaited_;
  // On a standby, the first transaction that is not awaited.
  std::optional<std::int64_t> awaited_below_;
  Clock::time_point next_question_;
  bool told_of_wait_ = false;

  std::shared_ptr<TableLoad> attempt_;
  bool copied_ = false;
  Lsn catch_up_to_ = 0;
  Clock::time_point clear_from_;
  // Of the stage's action.
  std::future<Outcome> outcome_;
  // Some row may have been found to have vanished.
  bool has_marked_ = false;
  std::optional<Baseline> baseline_;
  std::uint64_t rows_ = 0;
  // Less the share of the ranges that have to be copied again.
  std::uint64_t rows_that_count_ = 0;
  Clock::duration busy_{};
  std::optional<Checksum> checksum_;
  std::shared_ptr<const InsertSum::Reading> reading_;
};

}  // namespace walferry
