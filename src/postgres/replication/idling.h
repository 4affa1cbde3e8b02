#pragma once

#include <string>

#include "postgres/client/connection.h"

// The slot of an idle source stays a little short of the log's end; see state/idle_position.h. This
// is what processes tell each other about that, through the source. None of it writes to the log,
// and each sign ends with its connection.
namespace walferry::postgres {

// While a connection to a database has this application_name, no source there is idle, and so each
// slot gets to the very end of the log.
constexpr const char* kSlotWaiterName = "walferry wait for slot";

class SlotWaiter {
 public:
  explicit SlotWaiter(const Endpoint& endpoint);

 private:
  Connection connection_;
};

// Has the connection show that the slot's reader is idle and not stuck, or no longer show it.
void show_idle(Connection& connection, const std::string& slot, bool idle);
[[nodiscard]] bool is_shown_idle(Connection& connection, const std::string& slot);

}  // namespace walferry::postgres
