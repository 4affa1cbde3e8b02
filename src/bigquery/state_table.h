#pragma once

#include <atomic>
#include <span>
#include <string>
#include <vector>

#include "bigquery/client/appender.h"
#include "bigquery/client/rest.h"
#include "destination/destination.h"

namespace walferry::bigquery {

// Progress, kept as CDC rows whose sequence number is the revision. Writing it is streaming, which
// no quota on statements or table changes counts. Thread-safe.
class StateTable {
 public:
  StateTable(const std::string& dataset, Rest& rest, Appender& appender);

  [[nodiscard]] std::vector<StateEntry> read(const std::string& prefix);
  void write(std::span<const StateEntry> entries);

  // No query shows a DELETE's version, yet it outranks lower ones for two days, and a source that
  // fails over can lose its commit. With max_staleness, a query can miss any recent row. So the
  // newest such version is noted here before it is sent.
  struct Newest {
    std::string record_source;
    Version version;
  };
  void note_newest(const TableName& table, std::span<const Newest> versions);
  [[nodiscard]] Version newest_noted(const TableName& table, const std::string& record_source);

 private:
  [[nodiscard]] std::optional<StoredTable> find();
  void append(const RowBatch& rows);

  TableSpec spec_;
  RowFormat format_;
  Rest& rest_;
  Appender& appender_;
  std::atomic<bool> created_ = false;
};

}  // namespace walferry::bigquery
