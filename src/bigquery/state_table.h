#pragma once

#include <span>
#include <string>
#include <vector>

#include "base/error.h"
#include "bigquery/client/appender.h"
#include "bigquery/client/rest.h"
#include "bigquery/ddl/names.h"
#include "bigquery/own_table.h"
#include "destination/destination.h"

namespace walferry::bigquery {

// Progress, kept as CDC rows whose sequence number is the revision. Thread-safe.
class StateTable {
 public:
  StateTable(const std::string& dataset, Rest& rest, Appender& appender)
      : table_({dataset_name(dataset), "state"},
               {{{"key"}, {"value"}, {kVersionField}},
                {"key"},
                {"key"},
                "The progress of walferry. Without it, every table is loaded again."},
               "walferry's progress; set another state_database", rest, appender) {}

  [[nodiscard]] std::vector<StateEntry> read(const std::string& prefix) {
    std::vector<StateEntry> entries;
    table_.query(fmt::format("SELECT `key`, `value`, {} FROM {} WHERE STARTS_WITH(`key`, {}) "
                             "ORDER BY `key`",
                             kVersionField, table_.sql(), quote_text(prefix)),
                 [&](ResultRow& row) {
                   entries.push_back({row.at(0).value_or(""), row.at(1).value_or(""),
                                      parse_version(row.at(2).value_or("")).change});
                 });
    return entries;
  }

  void write(std::span<const StateEntry> entries) {
    RowBatch rows(2);
    for (const StateEntry& entry : entries) {
      if (rows.bytes() + entry.value.size() > kStateBatchBytes) {
        table_.append(rows);
        rows.clear();
      }
      // An erased key stays as a row, since BigQuery forgets a DELETE after two days.
      rows.add_row({0, entry.revision}, false);
      rows.add(entry.key);
      rows.add(entry.value);
    }
    table_.append(rows);
  }

  // No query shows a DELETE's version, yet it outranks lower ones for two days, and a source that
  // fails over can lose its commit. With max_staleness, a query can miss any recent row. So the
  // newest such version is noted here before it is sent.
  struct Newest {
    std::string record_source;
    Version version;
  };
  void note_newest(const TableName& table, std::span<const Newest> versions) {
    RowBatch rows(2);
    for (const Newest& newest : versions) {
      rows.add_row(newest.version, false);
      rows.add(newest_key(table, newest.record_source));
      rows.add("");
    }
    table_.append(rows);
  }

  [[nodiscard]] Version newest_noted(const TableName& table, const std::string& record_source) {
    Version newest;
    table_.query(fmt::format("SELECT {} FROM {} WHERE `key` = {}", kVersionField, table_.sql(),
                             quote_text(newest_key(table, record_source))),
                 [&](ResultRow& row) { newest = parse_version(row.at(0).value_or("")); });
    return newest;
  }

  // Revisions start again in a table that is made again. With this before them, they only rise.
  [[nodiscard]] std::uint64_t created_at() { return table_.ensure(); }

 private:
  // Well within one request, which is stored whole or not at all.
  static constexpr std::size_t kStateBatchBytes = std::size_t{2} << 20;

  // Such an entry has only a version. No slot's name starts like its key.
  static std::string newest_key(const TableName& table, const std::string& record_source) {
    return fmt::format("newest/{}/{}", table.text(), record_source);
  }

  OwnTable table_;
};

}  // namespace walferry::bigquery
