#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <set>
#include <string>

#include "base/guarded.h"
#include "base/timing.h"
#include "pipeline/ledger.h"
#include "pipeline/orders.h"
#include "pipeline/state.h"
#include "pipeline/status.h"
#include "pipeline/wanted.h"

namespace walferry {

class Feed;

using TableBoard = Guarded<TableStatus>;

// As in "jp: app.orders", for the log. A unified table's member also says where it goes.
[[nodiscard]] std::string label_of(const std::string& source, const TableStatus& table);
// An error that it shows already takes precedence.
void show_failure(TableStatus& table, const std::string& error);

// A copy's line on the board. Two tables that both want one destination have a line each.
using BoardKey = std::pair<ReplicaKey, TableName>;

// What one source shows and is told. It outlives the source's sessions, and no lock on it is held
// during I/O, so it answers however stuck they are. News goes here before it goes to the log.
struct SourceBoard {
  // The parts that are not kept below.
  Guarded<SourceStatus> status;
  Guarded<std::map<BoardKey, std::shared_ptr<TableBoard>>> tables;
  Guarded<std::shared_ptr<const Ledger>> ledger;
  // Those that the stream is routed to.
  Guarded<std::set<std::shared_ptr<Feed>>> feeds;

  // Those that no session has taken up.
  Guarded<Orders> orders;
  Bell bell;

  // Nothing may be confirmed while the server would take that for a standby's word.
  std::atomic<bool> would_be_synchronous{false};
  // How many sessions in a row had to stream their backlog.
  std::atomic<int> windows_given_up{0};
  // The last stream ended with an internal error of the server's.
  std::atomic<bool> decoding_failed{false};

  [[nodiscard]] std::shared_ptr<TableBoard> table(const BoardKey& key);
  void set_state(SourceState state, const std::string& error = "");
  [[nodiscard]] SourceStatus snapshot() const;
};

}  // namespace walferry
