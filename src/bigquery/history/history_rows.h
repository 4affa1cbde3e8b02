#pragma once

#include <cstdint>
#include <string>

#include "bigquery/member_rows.h"
#include "bigquery/own_table.h"

namespace walferry::bigquery {

// Stores the endings and baselines of the history whose events are in `table`.
void store_marks(Rest& rest, Appender& appender, const TableName& table, const Seal& seal);

// Reads and removes a history's events. Its table is not under CDC, and its rows have come through
// the Storage Write API, so BigQuery takes DML on even the newest.
class HistoryRows {
 public:
  HistoryRows(Rest& rest, Appender& appender, const Manifest& manifest);

  // All events; the versions that `_history` shows as present; and, within `scope`, the latest
  // under `below` for each key.
  [[nodiscard]] MemberRows events() const;
  [[nodiscard]] MemberRows shown() const;
  [[nodiscard]] MemberRows latest(Version below, const std::string& scope) const;
  // The latest of all, for each key that is complete. A version from before the key changed may
  // lack a part.
  [[nodiscard]] MemberRows latest_with_keys() const;

  // As in Destination.
  void expire(std::uint64_t sealed, Moment kept_from);
  std::uint64_t erase(const TableSpec& spec, const RowFormat& format, const Erasure& erasure);
  // Takes the values of dropped, excluded and newly hashed columns out of every version.
  void clear_retired_fields();

 private:
  [[nodiscard]] const Member& member() const { return generation_.members.front(); }
  [[nodiscard]] const MemberHistory& history() const { return member().history.value(); }
  [[nodiscard]] std::string table_sql() const;
  [[nodiscard]] std::string marks_sql() const;
  [[nodiscard]] Version first_version(const std::string& query, Version at_most);
  [[nodiscard]] std::string is_past_sql(Version below, const std::string& scope) const;
  void salt_chains();
  void forget_marks(Version below);

  Rest& rest_;
  Appender& appender_;
  Generation generation_;
};

}  // namespace walferry::bigquery
