#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>

#include "destination/destination.h"
#include "destination/state_polls.h"
#include "plan/selection.h"
#include "postgres/client/connection.h"
#include "status/wait_progress.h"

// A `walferry wait` that cannot reach the listener goes through the two servers. It asks by the
// name of a connection to the source, which needs no right to write, works on a standby, and ends
// with the waiter. It is answered in the destination's state table.
namespace walferry {

// The names of those who wait for the source of this slot, postgres::kSlotWaiterName included.
[[nodiscard]] std::set<std::string> waiters_at_source(postgres::Connection& source,
                                                      const std::string& slot);

// The running walferry's end, for one source.
class WaitRelay {
 public:
  using Ask = std::function<WaitProgress(const std::string& ticket)>;

  // Stores what `ask` says for each of them, if that has changed. Throws if it cannot.
  void answer(StateStorage& destination, const std::string& slot,
              const std::set<std::string>& waiters, const Ask& ask);

 private:
  std::map<std::string, WaitProgress> answers_;
  bool stored_ = true;
  // 0 until the stored one has been read.
  std::uint64_t revision_ = 0;
};

// The waiter's end.
class RelayedWait {
 public:
  RelayedWait(const SourceSetup& setup, std::chrono::milliseconds timeout);

  // None until it has been answered. Throws if either server fails.
  [[nodiscard]] std::optional<WaitProgress> progress(StateStorage& destination);

 private:
  std::string slot_;
  postgres::Connection source_;
  std::string name_;
  StatePolls polls_;
  std::optional<WaitProgress> last_;
};

}  // namespace walferry
