#pragma once

#include <atomic>
#include <span>
#include <string>
#include <vector>

#include "base/error.h"
#include "bigquery/client/appender.h"
#include "bigquery/client/rest.h"
#include "bigquery/ddl/names.h"
#include "destination/destination.h"

namespace walferry::bigquery {

// Progress, kept as CDC rows whose sequence number is the revision. Writing it is streaming, which
// no quota on statements or table changes counts. Thread-safe.
class StateTable {
 public:
  StateTable(const std::string& dataset, Rest& rest, Appender& appender)
      : spec_{.name = {dataset_name(dataset), "state"},
              .columns = {{1, "key"}, {2, "value"}},
              .key = {0}},
        format_{{{{"key"}, Kind::kText, true}, {{"value"}, Kind::kText, false}}},
        rest_(rest),
        appender_(appender) {}

  [[nodiscard]] std::vector<StateEntry> read(const std::string& prefix) {
    std::vector<StateEntry> entries;
    if (!find()) return entries;
    rest_.query(
        fmt::format("SELECT `key`, `value`, {} FROM {} WHERE STARTS_WITH(`key`, {}) "
                    "ORDER BY `key`",
                    kVersionField, quote_table(rest_.project(), spec_.name), quote_text(prefix)),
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
        append(rows);
        rows.clear();
      }
      // An erased key stays as a row, since BigQuery forgets a DELETE after two days.
      rows.add_row({0, entry.revision}, false);
      rows.add(entry.key);
      rows.add(entry.value);
    }
    append(rows);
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
    append(rows);
  }

  [[nodiscard]] Version newest_noted(const TableName& table, const std::string& record_source) {
    Version newest;
    if (!find()) return newest;
    rest_.query(fmt::format("SELECT {} FROM {} WHERE `key` = {}", kVersionField,
                            quote_table(rest_.project(), spec_.name),
                            quote_text(newest_key(table, record_source))),
                [&](ResultRow& row) { newest = parse_version(row.at(0).value_or("")); });
    return newest;
  }

 private:
  // Well within one request, which is stored whole or not at all.
  static constexpr std::size_t kStateBatchBytes = std::size_t{2} << 20;

  static TableDefinition state_definition() {
    return {{{"key"}, {"value"}, {kVersionField}},
            {"key"},
            {"key"},
            "The progress of walferry. Without it, every table is loaded again."};
  }

  // Such an entry has only a version. No slot's name starts like its key.
  static std::string newest_key(const TableName& table, const std::string& record_source) {
    return fmt::format("newest/{}/{}", table.text(), record_source);
  }

  [[nodiscard]] std::optional<StoredTable> find() {
    std::optional<StoredTable> table = rest_.find(spec_.name);
    if (table && table->fields != state_definition().fields) {
      fail(Fault::kConfig,
           "{} exists in BigQuery and is not walferry's progress; set another state_database",
           spec_.name.text());
    }
    return table;
  }

  void append(const RowBatch& rows) {
    if (rows.empty()) return;
    if (!created_) {
      const std::optional<StoredTable> table = find();
      if (!table) rest_.create_table(spec_.name, state_definition());
      if (table && table->expires) rest_.keep(spec_.name);
      created_ = true;
    }
    Parcel parcel{&spec_, &format_, &rows};
    try {
      appender_.append(spec_.name, {&parcel, 1});
    } catch (const Error& error) {
      // Someone may have dropped the table.
      if (error.fault() == Fault::kRejected) created_ = false;
      throw;
    }
    if (!parcel.alterations.empty()) {
      fail(Fault::kRejected, "{}: progress does not fit: {}", spec_.name.text(),
           parcel.alterations.front().rule);
    }
  }

  TableSpec spec_;
  RowFormat format_;
  Rest& rest_;
  Appender& appender_;
  std::atomic<bool> created_ = false;
};

}  // namespace walferry::bigquery
