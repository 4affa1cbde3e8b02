#pragma once

#include <chrono>
#include <future>
#include <optional>
#include <string>

#include "base/pace.h"
#include "sync/table/routed_channel.h"

namespace walferry {

// Finds the changes to one table that the stream does not carry, and paces the copies that they
// cost. No I/O.
//
// The server's write counts say when to look, and a checksum of the rows says whether anything has
// changed. The counts can miss a change, so now and then there is a routine check as well.
//
// All of it takes `stream.recopy_share` of one connection's time. A table is in debt for the time
// that it has taken, and rests until that is paid off. Those in debt divide the share equally, so a
// large table's copy does not keep a small one waiting.
class ChangeWatch {
 public:
  struct Table {
    TableRecord& record;
    const DesiredTable& desired;
    const Target& target;
    RoutedChannel& channel;
    // Called when the record has changed.
    std::function<void()> progressed;
  };

  ChangeWatch(Context& context, const TableRecord& record);

  // As TableSync::count. `watching` says whether `finds_change` is being called.
  void count(Tick& tick, bool watching) const;
  // Once in each tick.
  void pay_off(const Tick& tick);
  [[nodiscard]] bool may_copy(const Tick& tick) const;
  // For a reload that a person has asked for.
  void forgive();
  // Somebody waits for all that was committed before `time`. The counts lag, so it takes a checksum
  // or a load that began later; and neither waits for the debt.
  void demand(std::optional<WallTime> time) { demanded_ = time; }
  [[nodiscard]] bool meets_demand() const { return demanded_ && compared_at_ >= demanded_; }

  // Whether the table is to be copied again now. Throws what stopped a checksum.
  [[nodiscard]] bool finds_change(Tick& tick, const Table& table);

  void load_begins(const Tick& tick, const DesiredTable& desired);
  // A load has kept the loader threads busy for `cost`.
  void charge_for_load(Clock::duration cost);
  // The same for one that is given up and cannot be resumed, with the rows that it has stored.
  void charge_for_spoiled_load(Clock::duration cost, std::uint64_t rows);
  void load_has_ended() { spoiled_ = wasted_ = 0; }
  // The whole table has been loaded, and each of its rows summed once.
  void loaded(TableRecord& record, std::optional<Checksum> before);

  // It is no longer known whether the copy has the record's checksum.
  void doubt(TableRecord& record);

  // Its last checksum did not fail. With --once, the copy must also have been seen to equal the
  // source since the session began.
  [[nodiscard]] bool settled() const { return context_.once ? confirmed_ : !failing_; }
  // When it last had all that is known to have changed.
  [[nodiscard]] std::optional<WallTime> as_of() const { return as_of_; }
  void forget_age() { as_of_ = compared_at_ = std::nullopt; }

 private:
  // What was known just before a checksum or a load began.
  struct Start {
    std::string counts;
    WallTime time;
  };

  void take_counts(const Tick& tick, const Table& table);
  void start_check_if_due(Tick& tick, const Table& table);
  void finish_check(Tick& tick, const Table& table);
  void confirm(TableRecord& record);
  [[nodiscard]] bool is_pressed() const { return demanded_ && !meets_demand(); }

  Context& context_;
  Clock::duration debt_{};
  Clock::time_point paid_until_ = Clock::now();
  Pace copies_;
  // Since a load last ended: how many were given up, and how many of those left rows behind.
  int spoiled_ = 0;
  int wasted_ = 0;

  // The last that were read, as in TableRecord::write_counts; empty if they tell nothing.
  std::string counts_;
  std::optional<WallTime> counts_read_at_;

  Start start_;
  std::future<Outcome> checking_;
  // It waits for the stream to pass its snapshot.
  std::optional<Outcome> checked_;
  bool routine_ = false;
  // When the last checksum began, or the last load ended.
  Clock::time_point last_check_ = Clock::now();
  // Of the checksum that has found a change. It is charged with the copy, so as not to delay that.
  Clock::duration uncharged_{};

  bool changed_ = false;
  // The last copy found changes, and the counts have not rested since. A checksum would be wasted.
  bool busy_ = false;
  bool confirmed_ = false;
  bool failing_ = false;
  std::optional<WallTime> as_of_;
  // When the last checksum or load began that left the copy equal to the source.
  std::optional<WallTime> compared_at_;
  std::optional<WallTime> demanded_;
};

}  // namespace walferry
