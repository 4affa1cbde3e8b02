#pragma once

#include <atomic>
#include <chrono>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "config/config.h"

namespace walferry::bigquery {

class Api;

// A row of a query's result, as PostgreSQL's text.
using ResultRow = std::vector<std::optional<std::string>>;
using ResultVisitor = std::function<void(ResultRow&)>;

// Runs SQL. A statement may be run again, if BigQuery fails or its answer is lost. `purpose` is a
// word in lower case, by which the job can be found on the bill. Thread-safe.
class Jobs {
 public:
  Jobs(Api& api, const DestinationConfig& config)
      : api_(api), location_(config.bigquery.location), timeout_(config.timeout) {}

  // Gives each row once, and holds one page at a time. The result may have any size, if its columns
  // have names; a large one loses its order.
  void query(std::string_view purpose, const std::string& sql, const ResultVisitor& visit);
  // For a statement that has no result.
  void execute(std::string_view purpose, const std::string& sql);
  // Runs a query, and gives whether a row access policy has filtered what it read.
  [[nodiscard]] bool meets_row_policy(std::string_view purpose, const std::string& sql);
  // From now on, a job that outlasts a poll is cancelled, and its caller fails.
  void cancel_all() { cancelling_ = true; }

 private:
  friend class Job;

  void query_in_parts(std::string_view purpose, const std::string& sql, const ResultVisitor& visit);

  Api& api_;
  const std::string location_;
  const std::chrono::milliseconds timeout_;
  std::atomic<bool> cancelling_ = false;
};

}  // namespace walferry::bigquery
