#pragma once

#include <memory>
#include <optional>
#include <set>
#include <string>

#include "state/record.h"
#include "load/table_load.h"
#include "pipeline/turn.h"
#include "plan/desired_table.h"

namespace walferry {

// Takes one load from its position to its end: waits for the transactions that were open then,
// has the ranges copied, and reports progress.
//
// The stream has every commit from the position on. A commit below it may not be visible yet, and
// a transaction older than the table's publication may never be sent; once both kinds have ended,
// any later snapshot has them. A row that changes after that comes by the stream with a higher
// version, so it does not matter which ranges see it.
//
// Changes below the position may be dropped unread, those to a column that was added just before it
// too. So a copy counts only after a later look at the catalog has let it stand.
class LoadDriver {
 public:
  enum class Step : std::uint8_t { kWaiting, kCopying, kCopied, kOutdated };

  LoadDriver(Context& context, std::shared_ptr<TableChannel> channel)
      : context_(context), channel_(std::move(channel)) {}
  ~LoadDriver();
  LoadDriver(const LoadDriver&) = delete;
  LoadDriver& operator=(const LoadDriver&) = delete;

  // Sets `changed` if `state` has progressed. Throws what stopped an attempt; the next call
  // starts another.
  Step advance(Turn& turn, const DesiredTable& desired, const TargetPtr& target, LoadState& state,
               bool& changed);
  [[nodiscard]] bool copying() const { return attempt_ != nullptr; }
  [[nodiscard]] bool copied() const { return copied_at_.has_value(); }
  [[nodiscard]] std::uint64_t rows() const { return rows_; }
  [[nodiscard]] Clock::time_point began() const { return began_; }
  // How long the loader threads have worked.
  [[nodiscard]] Clock::duration busy() const { return busy_; }
  // Of the polled leaves' rows. None after a failed attempt, which may have left rows of its own.
  [[nodiscard]] std::optional<postgres::Checksum> checksum() const { return checksum_; }

 private:
  [[nodiscard]] bool writers_have_ended(Turn& turn, const LoadState& state);
  [[nodiscard]] bool table_writers_have_ended(Turn& turn, const LoadState& state);
  [[nodiscard]] bool all_transactions_have_ended();

  Context& context_;
  const std::shared_ptr<TableChannel> channel_;
  const Clock::time_point began_ = Clock::now();
  std::optional<std::set<std::string>> awaited_;
  // On a standby, the first transaction that is not awaited.
  std::optional<std::int64_t> awaited_below_;
  bool writers_ended_ = false;
  bool told_of_wait_ = false;
  std::shared_ptr<TableLoad> attempt_;
  std::optional<Clock::time_point> copied_at_;
  std::uint64_t rows_ = 0;
  Clock::duration busy_{};
  std::optional<postgres::Checksum> checksum_ = 0;
};

}  // namespace walferry
