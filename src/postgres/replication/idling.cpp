#include "postgres/replication/idling.h"

#include <fmt/core.h>

#include "postgres/client/sql.h"

namespace walferry::postgres {
namespace {

// The first half of an advisory lock's key: "WALI".
constexpr int kIdleClass = 0x57414C49;

}  // namespace

SlotWaiter::SlotWaiter(const Endpoint& endpoint) : connection_(endpoint) {
  connection_.query("SET application_name = " + quote_literal(kSlotWaiterName));
}

void show_idle(Connection& connection, const std::string& slot, bool idle) {
  connection.query(fmt::format("SELECT {}({}, {})",
                               idle ? "pg_try_advisory_lock_shared" : "pg_advisory_unlock_shared",
                               kIdleClass, lock_key_sql(slot)));
}

bool is_shown_idle(Connection& connection, const std::string& slot) {
  const std::string sql = fmt::format(
      "SELECT FROM pg_locks WHERE locktype = 'advisory' AND classid = {} AND objid::int8 = {}",
      kIdleClass, lock_key_sql(slot));
  return !connection.query(sql).empty();
}

}  // namespace walferry::postgres
