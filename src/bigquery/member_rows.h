#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "bigquery/client/appender.h"
#include "bigquery/client/rest.h"
#include "bigquery/ddl/manifest.h"

namespace walferry::bigquery {

// A condition on the rows of the table `r`, which starts with " AND". None unless it picks just the
// rows that the source would pick by the bound.
[[nodiscard]] std::optional<std::string> bound_sql(const TableSpec& spec, const RowFormat& format,
                                                   const KeyBound& bound);

// Reads, deletes and rewrites the rows that one member has in a table.
class MemberRows {
 public:
  MemberRows(Rest& rest, ViewKind kind, const Generation& generation, Member member);

  // Deletes those below `floor`. A table under CDC refuses DML, so this reads their keys
  // and sends each a DELETE with the row's own version, which any later change outranks.
  void erase(Appender& appender, Version floor);

  // Writes the live rows again that have a value in a field which no column shows any more, without
  // that value. Each keeps its version, so any later change outranks it.
  void clear_retired_fields(Appender& appender);

  [[nodiscard]] Version newest_version();

  // As Destination::scan, for rows that `spec` and `format` wrote. A key is as join_key gives it.
  void scan(const TableSpec& spec, const RowFormat& format, const RowVisitor& visit);
  // As Destination::read_latest and read_keys, likewise.
  void read_latest(const TableSpec& spec, const RowFormat& format, const RowBatch& keys,
                   const BatchVisitor& visit);
  void read_keys(const TableSpec& spec, const RowFormat& format, std::span<const KeyBound> bounds,
                 Version floor, Version below, const BatchVisitor& visit);

 private:
  // Gives `visit` one row at a time.
  void read_rows(const TableSpec& spec, const RowFormat& format, const std::string& condition,
                 const BatchVisitor& visit, bool only_locating = false);
  void select(const std::vector<std::string>& columns, const std::string& condition,
              const std::function<void(ResultRow&)>& visit);
  // Sends the rows that meet `condition` back under their own versions, or a DELETE for each.
  void write_back(Appender& appender, const std::string& condition, bool deletes);

  Rest& rest_;
  TableName table_;
  std::vector<Field> fields_;
  Member member_;
  std::optional<std::string> record_source_;
};

}  // namespace walferry::bigquery
