#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <string>

#include "base/guarded.h"
#include "bigquery/client/appender.h"
#include "bigquery/ddl/catalog.h"
#include "bigquery/history/history_rows.h"
#include "bigquery/member_rows.h"
#include "bigquery/state_table.h"
#include "bigquery/target.h"

namespace walferry::bigquery {

// Which of a member's fields a query needs the true values of.
enum class Reads : std::uint8_t { kKeys, kValues };
// Which rows it may miss: none, those within the spec's max_staleness, or those that readers do.
enum class Misses : std::uint8_t { kNone, kRecent, kAsReaders };

// Writes a target's rows, and readies queries of them. Thread-safe.
class TableRows {
 public:
  TableRows(Rest& rest, Appender& appender, Catalog& catalog, StateTable& state)
      : rest_(rest), appender_(appender), catalog_(catalog), state_(state) {}

  // As in Destination.
  void write(std::span<Delivery> deliveries);
  [[nodiscard]] Version newest_version(const TableTarget& target);
  std::uint64_t erase(const TableTarget& target, const Erasure& erasure);

  // The highest version of a delete that this process has sent to the target's table.
  [[nodiscard]] Version newest_delete(const TableTarget& target);

  // Throws kRejected if the target's table is gone.
  [[nodiscard]] Manifest manifest_with(const TableTarget& target);
  // These throw kConfig where a row policy or a mask would falsify the answers. They may take the
  // table's max_staleness off for one interval.
  [[nodiscard]] MemberRows rows_in(const Manifest& manifest, const TableName& table,
                                   const Member& member, Reads reads, Misses misses);
  [[nodiscard]] MemberRows rows_of(const TableTarget& target, Reads reads, Misses misses);
  [[nodiscard]] HistoryRows history_of(const TableTarget& target, Reads reads);
  // What readers have of a table or a history.
  [[nodiscard]] MemberRows shown_rows_of(const TableTarget& target);

 private:
  void require_sight(const Generation& generation, const Member& member, Reads reads);
  void delete_unseen(const TableTarget& target, const Erasure& erasure);

  Rest& rest_;
  Appender& appender_;
  Catalog& catalog_;
  StateTable& state_;
  Guarded<std::map<std::string, Version>> newest_deletes_;
};

}  // namespace walferry::bigquery
