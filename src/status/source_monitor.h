#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "base/guarded.h"
#include "base/timing.h"
#include "model/schema.h"
#include "state/ack_tracker.h"
#include "state/record.h"
#include "status/log_timeline.h"
#include "status/status.h"

namespace walferry {

using TableMonitor = Guarded<TableStatus>;

// As in "jp: app.orders", for the log. A second copy of a table also says where it goes.
[[nodiscard]] std::string label_of(const std::string& source, const TableStatus& table);
[[nodiscard]] SlotStatus status_of(const std::optional<postgres::Slot>& slot);

// What keeps all of a source's tables back; null if nothing does.
[[nodiscard]] const char* shared_trouble(SourceState state, bool destination_answers);

// An error that it shows already takes precedence.
void show_failure(TableStatus& table, const std::string& error);

// A copy's line on the monitor. Two tables that both want one destination have a line each.
using MonitorKey = std::pair<TableKey, TableName>;

// What an operator has asked of a running source; `pause` is unset where there is no news.
struct ControlRequest {
  std::optional<bool> pause;
  bool resync_all = false;
  std::set<TableName> resync_tables;
  bool retype_all = false;
  std::set<TableName> retype_tables;
  // Earlier reloads that are taken back.
  std::set<Order> withdrawn;

  void add_earlier(ControlRequest earlier);

  bool operator==(const ControlRequest&) const = default;
};

// These two are for the resyncs and retypes in a ControlRequest, or in Requests.
[[nodiscard]] std::set<Order> reloads_in(const auto& requests) {
  using Action = Order::Action;
  std::set<Order> orders;
  if (requests.resync_all) orders.insert({Action::kResync});
  if (requests.retype_all) orders.insert({Action::kRetype});
  for (const TableName& table : requests.resync_tables) orders.insert({Action::kResync, table});
  for (const TableName& table : requests.retype_tables) orders.insert({Action::kRetype, table});
  return orders;
}

void set_reload(auto& requests, const Order& order, bool wanted) {
  const bool retype = order.action == Order::Action::kRetype;
  std::set<TableName>& tables = retype ? requests.retype_tables : requests.resync_tables;
  if (!order.table) {
    (retype ? requests.retype_all : requests.resync_all) = wanted;
  } else if (wanted) {
    tables.insert(*order.table);
  } else {
    tables.erase(*order.table);
  }
}

// Each `walferry wait` takes a ticket. The session then looks at the catalog and takes a position,
// and each table that is awaited works towards that; see WaitGoal.
struct Waiters {
  std::uint64_t last_ticket = 0;
  // The tables have been given a look that began after this ticket was taken.
  std::uint64_t looked_ticket = 0;
  // Nobody waits after this, unless they ask again.
  Clock::time_point until;
  // The names of those that cannot reach the listener; see WaitRelay.
  std::set<std::string> at_source;
};

// What one source shows and is told. It outlives the source's sessions, and no lock on it is held
// during I/O, so it answers however stuck they are. News goes here before it goes to the log.
struct SourceMonitor {
  // The parts that are not kept below.
  Guarded<SourceStatus> status;
  Guarded<std::map<MonitorKey, std::shared_ptr<TableMonitor>>> tables;
  // Null between sessions.
  Guarded<std::shared_ptr<const AckTracker>> acks;
  Guarded<LogTimeline> timeline;
  // Those that no session has taken up.
  Guarded<ControlRequest> requests;
  // Those that one has taken up, and not carried out. It changes under the lock of `requests`.
  Guarded<Requests> held;
  Guarded<Waiters> waiters;
  Bell bell;

  // When it last had a change for the destination, or somebody waited for one.
  std::atomic<Clock::time_point> active_at{Clock::now()};
  // Somebody waits for the slot to reach the end of the log; see postgres::SlotWaiter.
  std::atomic<bool> slot_is_awaited{false};
  // Since when the stream has waited for a word from the server.
  std::atomic<Clock::time_point> silent_since{Clock::time_point::max()};
  // Nothing may be confirmed while the server would take that for a standby's word.
  std::atomic<bool> would_be_synchronous{false};
  // How many sessions in a row had to stream their backlog.
  std::atomic<int> windows_given_up{0};
  // The last stream ended with an internal error of the server's.
  std::atomic<bool> decoding_failed{false};
  // The session streams without the publication of inserts; and a new one could stream with it.
  std::atomic<bool> lacks_inserts{false};
  std::atomic<bool> inserts_ready{false};

  [[nodiscard]] std::shared_ptr<TableMonitor> table(const MonitorKey& key);
  void set_state(SourceState state, const std::string& error = "") {
    status.with([&](SourceStatus& shown) {
      shown.state = state;
      shown.error = error;
    });
  }
  // `limit` is StreamConfig::idle_after.
  [[nodiscard]] bool is_idle(std::optional<std::chrono::milliseconds> limit) const {
    return limit && Clock::now() - active_at.load() > *limit;
  }
  // From now on, the tables' lags grow.
  void end_session();
  // The source is another process's, and so is all that this one knew of it.
  void stand_by();
  // False if it is too late for that.
  [[nodiscard]] bool withdraw(const Order& order);
  [[nodiscard]] SourceStatus snapshot(bool destination_answers = true);
};

}  // namespace walferry
