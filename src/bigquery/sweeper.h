#pragma once

#include <string>

#include "bigquery/table_rows.h"

namespace walferry::bigquery {

// Removes from the tables what their views hide, and then lets the views stop hiding it. Every step
// can be repeated. Thread-safe.
class Sweeper {
 public:
  Sweeper(Rest& rest, Appender& appender, Catalog& catalog, StateTable& state, TableRows& rows)
      : rest_(rest), appender_(appender), catalog_(catalog), state_(state), rows_(rows) {}

  // For a table of one source whose floor has just risen, while nothing is written to it. If it is
  // large and nearly all hidden, the other rows move to a new table. Gives the target to go on
  // with.
  [[nodiscard]] TargetPtr shed_hidden_rows(const TableTarget& target, const Manifest& manifest);
  // As in Destination.
  void sweep(const TableTarget& target);
  void evict(const TableName& unified, const std::string& record_source);
  // Deletes all the rows of a unified table's member, unless it is the only one.
  void empty(const TableSpec& spec);

 private:
  [[nodiscard]] TargetPtr move(const TableTarget& target);
  void copy_live_rows(const TableTarget& from, const Target& to);
  Manifest settle(const TableTarget& target, Version floor);
  void remove_retired_values(const TableTarget& target, const Manifest& manifest);
  void look_for_strays(const Manifest& manifest);

  Rest& rest_;
  Appender& appender_;
  Catalog& catalog_;
  StateTable& state_;
  TableRows& rows_;
};

}  // namespace walferry::bigquery
