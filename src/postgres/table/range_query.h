#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "postgres/table/copy.h"
#include "postgres/table/table_access.h"

namespace walferry::postgres {

// The SQL for one range of an extent.
class RangeQuery {
 public:
  RangeQuery(const CopyRequest& request, const TableAccess& access, const Extent& extent,
             std::uint64_t index);

  // For the transaction in which the others run.
  [[nodiscard]] std::string settings() const;
  // A scan of the whole leaf takes as long as the leaf's size calls for.
  [[nodiscard]] Connection::Patience patience() const;

  [[nodiscard]] std::string rows() const;
  // Gives a row for each column, for BinaryRowReader::make.
  [[nodiscard]] std::string type_functions() const;
  [[nodiscard]] Checksum checksum(Connection& connection) const;

 private:
  Extent extent_;
  std::string lock_;
  // One for each of the request's columns, and those of them that the source has.
  std::vector<std::string> values_;
  std::vector<std::string> columns_;
  std::string from_where_;
};

}  // namespace walferry::postgres
