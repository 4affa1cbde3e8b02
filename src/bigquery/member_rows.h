#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "bigquery/client/appender.h"
#include "bigquery/client/rest.h"
#include "bigquery/ddl/manifest.h"
#include "bigquery/row_conditions.h"
#include "bigquery/stored_form.h"
#include "destination/destination.h"

namespace walferry::bigquery {

// Reads, deletes and rewrites the rows that one member has in a table.
class MemberRows {
 public:
  MemberRows(Rest& rest, ViewKind kind, const Generation& generation, Member member)
      : rest_(rest),
        table_(generation.table),
        fields_(generation.fields),
        member_(std::move(member)) {
    if (kind == ViewKind::kUnified) record_source_ = member_.record_source;
  }

  // From now on reads the rows of this query, which has the table's fields, as the live ones.
  MemberRows& over(const std::string& query) {
    query_ = query;
    return *this;
  }

  // Deletes those below `floor`. A table under CDC refuses DML, so this reads their keys
  // and sends each a DELETE with the row's own version, which any later change outranks.
  void erase(Appender& appender, Version floor);
  // The same for rows that no view will hide any more. Each DELETE has the version just below the
  // floor, so that it also outranks a late repeat of its row.
  void sweep(Appender& appender, Version floor);
  // As `erase` for one key, and gives how many rows it had.
  std::uint64_t erase_key(Appender& appender, const TableSpec& spec, const RowFormat& format,
                          const Erasure& erasure);
  // Writes the live rows again that have a value in a field which no column shows any more, without
  // that value. Each keeps its version, so any later change outranks it.
  void clear_retired_fields(Appender& appender);

  // `purpose` is as in Jobs.
  [[nodiscard]] std::uint64_t count(std::string_view purpose, const std::string& condition,
                                    std::string_view counted = "*");
  [[nodiscard]] Version newest_version();
  // As Destination::scan, for rows that `spec` and `format` wrote. A key is as join_key gives it.
  void scan(const TableSpec& spec, const RowFormat& format, const RowBatch* only,
            const RowVisitor& visit);
  // As Destination::count_exact. Only a query knows which shapes BigQuery refuses.
  [[nodiscard]] std::uint64_t count_exact();
  // As Destination::read_latest, read_all and read_keys, likewise.
  void read_latest(const TableSpec& spec, const RowFormat& format, const RowBatch& keys,
                   const BatchVisitor& visit);
  void read_all(const TableSpec& spec, const RowFormat& format, Version floor,
                const BatchVisitor& visit);
  void read_keys(const TableSpec& spec, const RowFormat& format, std::span<const KeyBound> bounds,
                 Version floor, Version below, const BatchVisitor& visit);

 private:
  [[nodiscard]] std::string live_rows() const;
  // Gives `visit` one row at a time, as the source's text.
  void read_rows(const TableSpec& spec, const RowFormat& format, const std::string& condition,
                 const BatchVisitor& visit, bool only_locating = false);
  // The same in their stored form, with NULL for the fields that are `left_out`.
  void read_stored(std::string_view purpose, const StoredForm& form, const std::string& condition,
                   const std::vector<std::string>& left_out, const BatchVisitor& visit);
  void select(std::string_view purpose, const std::vector<std::string>& columns,
              const std::string& condition, const ResultVisitor& visit);
  // Sends the rows that meet `condition` back under their own versions, or a DELETE for each. With
  // `version`, they have that one.
  std::uint64_t write_back(Appender& appender, const std::string& condition, bool deletes,
                           std::optional<Version> version = {});

  Rest& rest_;
  TableName table_;
  std::vector<Field> fields_;
  Member member_;
  std::optional<std::string> record_source_;
  std::string query_;
};

}  // namespace walferry::bigquery
