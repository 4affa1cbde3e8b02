#pragma once

#include <algorithm>
#include <array>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/timing.h"
#include "model/keyless.h"
#include "model/not_copied.h"
#include "model/schema.h"
#include "model/version.h"

// What a running pipeline shows of itself. Counters start at zero with the process.
namespace walferry {

using WallTime = std::chrono::system_clock::time_point;

enum class TableState : std::uint8_t {
  kWaiting,    // For its turn to load, or for open transactions to end.
  kLoading,    // For the first time.
  kReloading,  // Readers have a complete table meanwhile.
  kStreaming,
  kLoaded,   // In load-only mode.
  kFailing,  // See `error`; it is tried again.
  kSkipped,  // A pattern matched it, but it cannot be copied; see `error`.
  kDropped,  // Gone from the source or from the configuration; its rows are kept.
  // A snapshot has these two for a table that nothing of its own holds up.
  kPaused,
  kStalled,  // By its source's trouble, or the destination's.
};

struct TableStatus {
  TableName source_table;
  TableName destination_table;
  std::optional<std::string> record_source;
  TableState state = TableState::kWaiting;
  std::string error;
  std::uint64_t rows_pulled = 0;  // Changes read from the stream.
  std::uint64_t rows_pushed = 0;  // Rows and delete markers stored, from stream and load.
  std::uint64_t rows_loaded = 0;
  std::uint64_t batches = 0;
  std::uint64_t retries = 0;
  std::uint64_t altered_values = 0;
  std::uint64_t loads = 0;  // Begun.
  // Of the load that is under way.
  std::uint64_t pages_done = 0;
  std::uint64_t pages_total = 0;
  // Set by the writer itself, so that it shows even while the control thread is held up. A snapshot
  // has it in `state` and `error`.
  std::string write_error;
  // None for a table that is not copied.
  std::optional<Method> method;
  // Readers have all that was committed before this. None if that is not known.
  std::optional<WallTime> as_of;
  // How far readers are behind the source. Only a snapshot has it.
  std::optional<double> lag_seconds;
  // The copy is the source table's history, and `as_of` is the moment that its `_snapshot` shows.
  bool history = false;
  // Why that `_snapshot` fails, or does not move on. Empty if neither is so.
  std::string snapshot_note;
  // Why readers lack something, as in "it is being loaded again". Empty for ordinary batching.
  std::string behind;
  // Copied by the load that is under way, or by the last.
  std::uint64_t load_rows = 0;
  // The channel, while readers lack nothing but what the stream and that are bringing.
  const void* followed_by = nullptr;
  std::vector<TableName> union_views;
  // The highest ticket that has asked for this table, and until when; see Waiters.
  std::uint64_t awaited_ticket = 0;
  Clock::time_point awaited_until;
  // Readers have all that was committed before this ticket was taken.
  std::uint64_t reached_ticket = 0;

  [[nodiscard]] bool is_copied() const {
    return state != TableState::kSkipped && state != TableState::kDropped;
  }
};

// From pg_replication_slots.
struct SlotStatus {
  bool exists = false;
  bool active = false;
  Lsn server_position = 0;
  Lsn confirmed = 0;
  std::uint64_t bytes_behind = 0;
  std::uint64_t retained_bytes = 0;
  std::string wal_status;
  std::optional<std::int64_t> safe_wal_size;
  // At the recent rate at which safe_wal_size shrinks. None for a slot that keeps up.
  std::optional<double> seconds_until_lost;
  // Something holds it, and has confirmed nothing for longer than a live reader would take.
  bool stuck = false;
};

// From commit at the source to stored in the destination.
struct LagHistogram {
  static constexpr std::array kBounds = {0.01, 0.025, 0.05, 0.1,  0.25, 0.5,   1.0,
                                         2.5,  5.0,   10.0, 30.0, 60.0, 300.0, 3600.0};
  // Rows in each bucket alone; the last is for those past every bound.
  std::array<std::uint64_t, kBounds.size() + 1> counts{};
  double sum_seconds = 0;
};

enum class SourceState : std::uint8_t {
  kConnecting,
  kStandby,  // Another process holds this source.
  kRunning,
  kPaused,
  kFailing,  // See `error`; it is tried again.
  kStopped,  // See `error`; a person must act.
  kDone,
};

// Something that an operator has asked for, and that is not yet carried out.
struct Order {
  enum class Action : std::uint8_t { kPause, kResume, kResync, kRetype };

  Action action = Action::kResync;
  // None for the whole source.
  std::optional<TableName> table;

  auto operator<=>(const Order&) const = default;
};

struct SourceStatus {
  std::string name;
  SourceState state = SourceState::kConnecting;
  std::string error;
  // That of its worst table. None if that is not known.
  std::optional<double> lag_seconds;
  Lsn received = 0;
  Lsn stored = 0;  // Readers of the streamed tables have every commit below this.
  Lsn checkpoint = 0;
  std::optional<SlotStatus> slot;  // None while the source cannot be asked.
  LagHistogram lag;
  std::vector<TableStatus> tables;
  // The copy is being loaded again, and is wrong until then.
  bool mending = false;
  std::vector<NotCopied> not_copied;
  std::vector<Order> queued;
  // Nothing has changed for a while, so the destination is left alone.
  bool idle = false;
};

[[nodiscard]] inline double seconds_since(WallTime then) {
  const std::chrono::duration<double> age = std::chrono::system_clock::now() - then;
  return std::max(age.count(), 0.0);
}

// Raises the source's lag to that of its worst table. One that is not known leaves it unknown.
inline void take_worst_lag(SourceStatus& source) {
  for (const TableStatus& table : source.tables) {
    if (!table.is_copied() || !source.lag_seconds) continue;
    source.lag_seconds =
        table.lag_seconds ? std::max(source.lag_seconds, table.lag_seconds) : std::nullopt;
  }
}

// How far a table is stored, and by whom.
struct Flushed {
  std::string name;
  std::string destination;
  Lsn stored = 0;
};

struct BatchRecord {
  WallTime at;
  TableName destination_table;
  std::uint64_t rows_pulled = 0;
  std::uint64_t rows_pushed = 0;
  std::uint64_t bytes = 0;
  double write_seconds = 0;
  double lag_seconds = 0;
};

// The budget for small writes, which all tables share.
struct WriteBudget {
  double inserts_per_second = 0;
  // The longest that it makes any of the waiting rows wait.
  double wait_seconds = 0;
};

struct PipelineStatus {
  std::string name;
  std::string destination;
  std::string destination_error;  // Empty while it answers.
  std::size_t active_parts = 0;
  std::size_t buffered_bytes = 0;
  std::vector<SourceStatus> sources;
  std::vector<BatchRecord> recent_batches;  // Newest last.
  WriteBudget budget;
  // For how long the destination has not replied, if that is what `destination_error` says.
  std::optional<double> silent_seconds;
  // Over the last seconds. Only the listener knows them.
  double pulled_per_second = 0;
  double pushed_per_second = 0;
};

}  // namespace walferry
