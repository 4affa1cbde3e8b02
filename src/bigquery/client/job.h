#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "bigquery/client/api.h"
#include "bigquery/client/jobs.h"

namespace walferry::bigquery {

// Sees one statement through: starts a job, waits for it, starts another if BigQuery has failed it,
// and reads the result. A job that is given up is cancelled.
class Job {
 public:
  Job(Jobs& jobs, std::string_view purpose, const std::string& sql,
      const std::string& session = "");

  // With no visitor, no result is expected.
  void run(const ResultVisitor& visit = nullptr);
  // Gives false instead, before any row, if the result is larger than BigQuery returns.
  [[nodiscard]] bool run_if_it_fits(const ResultVisitor& visit);
  // Gives the session's id.
  [[nodiscard]] std::string run_in_new_session();
  // Once it has run.
  [[nodiscard]] nlohmann::json statistics();

 private:
  // These three give why there is no first page.
  [[nodiscard]] std::optional<Refusal> complete(bool has_result);
  [[nodiscard]] std::optional<Refusal> attempt(bool has_result);
  [[nodiscard]] std::optional<Refusal> await();
  void read_pages(const ResultVisitor& visit);
  // Replaces `page_`, or gives why not.
  [[nodiscard]] std::optional<Refusal> fetch(const std::string& page_token);
  void take_page(const HttpReply& reply);
  [[nodiscard]] bool has_failed();
  // Does not fail.
  void cancel();
  [[nodiscard]] std::string path(std::string_view collection, std::string_view verb = "") const;

  Jobs& jobs_;
  Api& api_;
  const std::string subject_;
  nlohmann::json request_;

  std::string id_;  // Empty until BigQuery has named the job.
  std::string location_;
  nlohmann::json page_;
  bool complete_ = false;
};

}  // namespace walferry::bigquery
