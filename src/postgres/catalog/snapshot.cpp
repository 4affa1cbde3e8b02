#include "postgres/catalog/snapshot.h"

#include <fmt/format.h>

#include "postgres/catalog/server.h"

namespace walferry::postgres {

Snapshot read_snapshot(Connection& connection) {
  const Result result = connection.query(
      fmt::format("SELECT {}, pg_snapshot_xmax(s), running FROM pg_current_snapshot() s "
                  "LEFT JOIN LATERAL pg_snapshot_xip(s) running ON true",
                  log_end_sql(connection)));
  Snapshot snapshot{result.front().lsn(0), static_cast<Xid>(result.front().integer(1))};
  for (const Row& row : result) {
    if (row.cell(2)) snapshot.running.push_back(static_cast<Xid>(row.integer(2)));
  }
  std::ranges::sort(snapshot.running);
  return snapshot;
}

std::string export_snapshot(Connection& connection) {
  constexpr const char* kExport =
      "SET idle_in_transaction_session_timeout = 0;"
      "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; SELECT pg_export_snapshot()";
  return connection.query(kExport).front().text(0);
}

}  // namespace walferry::postgres
