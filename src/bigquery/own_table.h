#pragma once

#include <algorithm>
#include <atomic>
#include <optional>
#include <string>
#include <vector>

#include "base/error.h"
#include "bigquery/client/appender.h"
#include "bigquery/client/rest.h"
#include "bigquery/compaction.h"
#include "bigquery/ddl/names.h"

namespace walferry::bigquery {

// A small table of walferry's own, under CDC, so that of the rows with one key the highest version
// counts. Writing it is streaming, which no quota on statements or table changes counts.
// Thread-safe.
class OwnTable {
 public:
  // `purpose` ends a sentence about a name that is taken.
  OwnTable(TableName name, TableDefinition definition, std::string purpose, Rest& rest,
           Appender& appender)
      : spec_{std::move(name)},
        definition_(std::move(definition)),
        purpose_(std::move(purpose)),
        rest_(rest),
        appender_(appender),
        compaction_(spec_.name, rest) {
    for (const Field& field : definition_.fields) {
      if (field.name == kVersionField) continue;
      const bool key = std::ranges::count(definition_.key, field.name) != 0;
      if (key) spec_.key.push_back(spec_.columns.size());
      spec_.columns.push_back({.name = field.name});
      format_.slots.push_back({field, {Kind::kText}, key});
    }
  }

  [[nodiscard]] const TableName& name() const { return spec_.name; }
  [[nodiscard]] std::string sql() const { return quote_table(rest_.project(), spec_.name); }

  // Throws kConfig if the name is someone else's.
  [[nodiscard]] std::optional<StoredTable> find() {
    std::optional<StoredTable> table = rest_.find(spec_.name);
    if (table && table->fields != definition_.fields) {
      fail(Fault::kConfig, "{} exists in BigQuery and is not {}", spec_.name.text(), purpose_);
    }
    return table;
  }

  // Gives no rows if the table is missing, and otherwise sees all that has been written.
  void query(const std::string& sql, const ResultVisitor& visit) {
    const std::optional<StoredTable> table = find();
    if (!table) return;
    compaction_.await_writes(*table);
    rest_.jobs().query("state", sql, visit);
  }

  // Makes it if it is missing. Gives StoredTable::created_at.
  std::uint64_t make() {
    std::optional<StoredTable> table = find();
    if (table && table->expires) rest_.keep(spec_.name);
    if (!table) {
      rest_.create_table(spec_.name, definition_);
      table = find();
    }
    if (!table) fail(Fault::kTransient, "{} was dropped as it was made", spec_.name.text());
    return created_at_ = table->created_at;
  }
  // The same, unless it has been seen already.
  std::uint64_t ensure() { return created_at_ != 0 ? created_at_.load() : make(); }

  // Each row has PostgreSQL's text for each field but kVersionField.
  void append(const RowBatch& rows) {
    if (rows.empty()) return;
    append_rare(rows);
    compaction_.tend(ensure());
  }

  // For a table that never has enough changes to need a Compaction.
  void append_rare(const RowBatch& rows) {
    if (rows.empty()) return;
    ensure();
    Parcel parcel{&spec_, &format_, &rows};
    try {
      appender_.append(spec_.name, {&parcel, 1});
    } catch (const Error& error) {
      // Someone may have dropped the table.
      if (error.fault() == Fault::kRejected) created_at_ = 0;
      throw;
    }
    if (!parcel.alterations.empty()) {
      fail(Fault::kRejected, "{}: progress does not fit: {}", spec_.name.text(),
           parcel.alterations.front().rule);
    }
  }

 private:
  TableSpec spec_;
  RowFormat format_;
  TableDefinition definition_;
  std::string purpose_;
  Rest& rest_;
  Appender& appender_;
  std::atomic<std::uint64_t> created_at_ = 0;
  Compaction compaction_;
};

}  // namespace walferry::bigquery
