#pragma once

#include <fmt/core.h>

#include <cstdint>
#include <random>
#include <string>
#include <vector>

#include "config/pattern.h"
#include "status/source_monitor.h"
#include "status/wait_progress.h"

namespace walferry {

// Takes the requests of `walferry wait` for one source; see Waiters.
class WaitTickets {
 public:
  // Gives a new ticket, unless `ticket` is one that it has given. Then has the tables that match
  // hurried for a while; with no pattern, all.
  [[nodiscard]] std::uint64_t take(SourceMonitor& monitor, const std::string& ticket,
                                   const std::vector<TablePattern>& patterns) const;
  [[nodiscard]] WaitProgress progress(SourceMonitor& monitor, std::uint64_t ticket,
                                      const std::string& destination_error) const;

 private:
  // After a restart, a waiter gets a new ticket. That is a later one, and so asks for no less.
  const std::string prefix_ = fmt::format("{:08x}-", std::random_device{}());
};

}  // namespace walferry
