#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "bigquery/appender.h"
#include "bigquery/manifest.h"
#include "bigquery/rest.h"

namespace walferry::bigquery {

// Reads and deletes the rows that one member has in a table. Each call runs one query.
class MemberRows {
 public:
  MemberRows(Rest& rest, Shape shape, TableName table, Member member);

  // Deletes those below `floor`, or all. A table under CDC refuses DML, so this reads their keys
  // and sends each a DELETE with the row's own version, which any later change outranks.
  void erase(Appender& appender, std::optional<Version> floor);

  [[nodiscard]] Version newest_version();

  // As Destination::scan, for rows that `spec` and `format` wrote. A key is as join_key gives it.
  void scan(const TableSpec& spec, const RowFormat& format, const RowVisitor& visit);

 private:
  void select(const std::vector<std::string>& columns, const std::string& condition,
              const std::function<void(ResultRow&)>& visit);

  Rest& rest_;
  TableName table_;
  Member member_;
  std::optional<std::string> record_source_;
};

}  // namespace walferry::bigquery
