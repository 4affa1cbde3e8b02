#include "bigquery/client/job.h"

#include <algorithm>
#include <random>
#include <utility>

#include "base/log.h"
#include "bigquery/encoding/value.h"
#include "config/url.h"
#include "model/values.h"

namespace walferry::bigquery {
namespace {

using nlohmann::json;

// A process that is stopping waits this long to cancel a job.
constexpr std::chrono::milliseconds kPollTime = std::chrono::seconds(4);
constexpr std::chrono::milliseconds kJobLimit = std::chrono::hours(1);
constexpr int kPageRows = 50'000;

std::string new_request_id() {
  std::random_device random;
  return fmt::format("{:08x}{:08x}{:08x}{:08x}", random(), random(), random(), random());
}

std::optional<std::string> cell_text(FieldType type, json& cell) {
  json& value = cell.at("v");
  if (value.is_null()) return std::nullopt;
  if (!type.repeated) return postgres_text(type.scalar, std::move(value.get_ref<std::string&>()));
  ResultRow elements;
  for (json& element : value) elements.push_back(cell_text({type.scalar}, element));
  return values::format_array(elements);
}

// Gives the next page's token; empty after the last.
std::string visit_page(json& page, const ResultVisitor& visit) {
  const std::vector<Field> fields = known_fields(page.value("schema", json::object()));
  ResultRow row(fields.size());
  for (json& cells : page["rows"]) {
    for (std::size_t column = 0; column < row.size(); ++column) {
      row[column] = cell_text(fields[column].type, cells.at("f").at(column));
    }
    visit(row);
  }
  return page.value("pageToken", "");
}

// A job that failed can come in a 200 reply. Beside a result, `errors` holds only warnings.
std::optional<Refusal> failure_in(const json& page, bool has_result) {
  const json errors = page.value("errors", json::array());
  if (page.contains("schema") || (!has_result && errors.empty())) return std::nullopt;
  if (errors.empty()) return Refusal{0, "internalError", "it ended without a result"};
  return Refusal{0, errors.at(0).value("reason", "internalError"),
                 errors.at(0).value("message", "it failed").substr(0, 1000)};
}

}  // namespace

Job::Job(Jobs& jobs, std::string_view purpose, const std::string& sql, const std::string& session)
    : jobs_(jobs), api_(jobs.api_), subject_("a query in project " + api_.project()) {
  // What is asked twice is asked to see whether it has changed, so no cache may answer.
  request_ = {{"query", sql},
              {"useLegacySql", false},
              {"useQueryCache", false},
              {"labels", {{"walferry", purpose}}},
              {"jobTimeoutMs", std::to_string(kJobLimit.count())},
              {"timeoutMs", std::min(kPollTime, jobs.timeout_ / 2).count()},
              {"maxResults", kPageRows},
              {"formatOptions", {{"useInt64Timestamp", true}}}};
  if (!jobs.location_.empty()) request_["location"] = jobs.location_;
  if (session.empty()) return;
  request_["connectionProperties"].push_back({{"key", "session_id"}, {"value", session}});
}

void Job::run(const ResultVisitor& visit) {
  if (const auto refusal = complete(visit != nullptr)) throw refusal->as_error(subject_);
  if (visit) read_pages(visit);
}

bool Job::run_if_it_fits(const ResultVisitor& visit) {
  if (const auto refusal = complete(true)) {
    if (refusal->reason == "responseTooLarge") return false;
    throw refusal->as_error(subject_);
  }
  read_pages(visit);
  return true;
}

std::string Job::run_in_new_session() {
  request_["createSession"] = true;
  run();
  return read_json(
      [&] { return statistics().at("sessionInfo").at("sessionId").get<std::string>(); });
}

json Job::statistics() {
  return read_reply(api_.call(subject_, {"GET", path("jobs")}),
                    [](const json& job) { return job.at("statistics"); });
}

std::optional<Refusal> Job::complete(bool has_result) {
  const auto deadline = Clock::now() + jobs_.timeout_;
  request_["requestId"] = new_request_id();
  for (Backoff backoff = kCallBackoff;;) {
    std::optional<Refusal> refusal = attempt(has_result);
    if (!refusal) return refusal;
    const bool answered = !refusal->reason.empty();
    if ((!answered && Clock::now() > deadline) || !backoff.pause(refusal->patience())) {
      return refusal;
    }
    // The same id leads to the same job, which is right only if that may be running unseen.
    if (answered || !id_.empty()) request_["requestId"] = new_request_id();
  }
}

std::optional<Refusal> Job::attempt(bool has_result) {
  id_.clear();
  const HttpReply reply = api_.send({"POST", "/queries", {}, to_text(request_)}, true);
  if (!reply.ok()) return Refusal::in(reply);
  take_page(reply);
  std::optional<Refusal> refusal;
  try {
    refusal = await();
  } catch (...) {
    cancel();
    throw;
  }
  if (refusal) {
    cancel();
    return refusal;
  }
  return read_json([&] { return failure_in(page_, has_result); });
}

// BigQuery only tries to keep to the job's own limit.
std::optional<Refusal> Job::await() {
  for (const auto deadline = Clock::now() + kJobLimit; !complete_;) {
    if (Clock::now() > deadline) return Refusal{0, "timeout", "it has not finished in an hour"};
    if (jobs_.cancelling_) return Refusal{0, "stopped", "walferry is stopping"};
    if (auto refusal = fetch("")) return refusal;
  }
  return std::nullopt;
}

void Job::read_pages(const ResultVisitor& visit) {
  while (true) {
    const std::string token = read_json([&] { return visit_page(page_, visit); });
    if (token.empty()) return;
    if (const auto refusal = fetch(token)) throw refusal->as_error(subject_);
  }
}

// The job is paid for, so this waits out more than other calls do. But a poll also fails for as
// long as it is repeated if the job has, and in the same words.
std::optional<Refusal> Job::fetch(const std::string& page_token) {
  const std::string url =
      fmt::format("{}&timeoutMs={}&maxResults={}&formatOptions.useInt64Timestamp=true{}{}",
                  path("queries"), request_.at("timeoutMs").dump(), kPageRows,
                  page_token.empty() ? "" : "&pageToken=", percent_encode(page_token));
  const auto deadline = Clock::now() + jobs_.timeout_;
  for (Backoff backoff = kCallBackoff;; backoff.pause()) {
    const HttpReply reply = api_.send({"GET", url});
    if (reply.ok()) {
      take_page(reply);
      return std::nullopt;
    }
    Refusal refusal = Refusal::in(reply);
    if (refusal.patience().count() == 0 || refusal.reason.starts_with("job") ||
        Clock::now() > deadline || jobs_.cancelling_ || (!complete_ && has_failed())) {
      return refusal;
    }
  }
}

void Job::take_page(const HttpReply& reply) {
  read_reply(reply, [&](json& page) {
    complete_ = page.at("jobComplete");
    if (page.contains("jobReference")) {
      id_ = page["jobReference"].at("jobId");
      location_ = page["jobReference"].at("location");
    }
    page_ = std::move(page);
  });
}

bool Job::has_failed() {
  const HttpReply reply = api_.send({"GET", path("jobs")});
  return reply.ok() && read_reply(reply, [](const json& job) {
           return job.at("status").contains("errorResult");
         });
}

void Job::cancel() {
  try {
    const HttpReply reply = api_.send({"POST", path("jobs", "/cancel"), {}, "{}"});
    if (!reply.ok()) Api::refuse("cancelling a job", reply);
  } catch (const Error& error) {
    log::debug("a job may run on until its time is up: {}", error.what());
  }
}

std::string Job::path(std::string_view collection, std::string_view verb) const {
  return fmt::format("/{}/{}{}?location={}", collection, percent_encode(id_), verb,
                     percent_encode(location_));
}

}  // namespace walferry::bigquery
