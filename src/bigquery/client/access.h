#pragma once

#include <optional>
#include <string>
#include <vector>

#include "model/schema.h"

namespace walferry::bigquery {

class Api;
class Jobs;

struct RowPolicy {
  std::string id;
  std::string filter;  // SQL over the table's fields.
  std::vector<std::string> grantees;

  bool operator==(const RowPolicy&) const = default;
};

// Who may read a table, and which of its rows. Every call can be repeated. Thread-safe.
class Access {
 public:
  Access(Api& api, Jobs& jobs) : api_(api), jobs_(jobs) {}

  // Throws kConfig if the table has some, and walferry may not read them.
  [[nodiscard]] std::vector<RowPolicy> row_policies(const TableName& table);
  // Leaves the table with just these.
  void set_row_policies(const TableName& table, const std::vector<RowPolicy>& policies);
  // Gives the table or view `to` just the grants that `from` has.
  void copy_grants(const TableName& from, const TableName& to);

  // A row policy hides rows from walferry's queries in silence, and a mask changes values. This
  // throws kConfig unless they get every row, and the true values of the `guarded` fields.
  void require_full_sight(const TableName& table, const std::vector<std::string>& guarded);

 private:
  // Without their grantees. None if walferry may not list them.
  [[nodiscard]] std::optional<std::vector<RowPolicy>> list(const TableName& table);

  Api& api_;
  Jobs& jobs_;
};

}  // namespace walferry::bigquery
