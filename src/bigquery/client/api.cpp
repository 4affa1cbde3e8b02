#include "bigquery/client/api.h"

#include <algorithm>
#include <utility>

#include "base/lease_check.h"
#include "config/url.h"

namespace walferry::bigquery {
namespace {

constexpr long kUnauthorized = 401;
// Twice the time in which a table may be changed five times.
constexpr std::chrono::seconds kRatePatience{20};
constexpr const char* kLacksScope = "insufficientPermissions";

bool is_among(std::string_view reason, std::initializer_list<std::string_view> reasons) {
  return std::ranges::count(reasons, reason) != 0;
}

std::string missing_right(const Refusal& refusal, std::string_view need) {
  if (!need.empty()) return std::string(need);
  if (refusal.message.find("policy tag") != std::string::npos) {
    return "roles/datacatalog.categoryFineGrainedReader on the policy tags of its tables";
  }
  return "roles/bigquery.jobUser on the project, and roles/bigquery.dataEditor on its datasets";
}

}  // namespace

Refusal Refusal::in(const HttpReply& reply) {
  if (!reply.complete()) return {0, "", reply.error, true};
  const auto body = nlohmann::json::parse(reply.body, nullptr, false);
  const auto text_at = [&](const char* path) {
    const nlohmann::json::json_pointer pointer(path);
    return body.contains(pointer) && body[pointer].is_string() ? body[pointer].get<std::string>()
                                                               : "";
  };
  const std::string message = text_at("/error/message").substr(0, 1000);
  const bool scope = reply.status == kForbidden && lacks_scope(reply.body);
  return {reply.status, scope ? kLacksScope : text_at("/error/errors/0/reason"),
          message.empty() ? fmt::format("HTTP {}", reply.status) : message, reply.transient()};
}

std::chrono::milliseconds Refusal::patience() const {
  if (is_among(reason, {"rateLimitExceeded", "jobRateLimitExceeded"})) return kRatePatience;
  // Somebody has cancelled the job, or it has had all its time.
  if (is_among(reason, {"stopped", "timeout"})) return {};
  const bool faulted =
      is_among(reason, {"backendError", "internalError", "jobBackendError", "jobInternalError"});
  return transient || faulted ? kBriefPatience : std::chrono::milliseconds();
}

Error Refusal::as_error(std::string_view subject, std::string_view need) const {
  const auto error = [&](Fault fault, std::string_view advice = {}) {
    return Error(fault, fmt::format("BigQuery, {}: {}{}{}", subject, message,
                                    advice.empty() ? "" : "; ", advice));
  };
  if (patience().count() != 0 || is_among(reason, {"stopped", "timeout", "blocked"})) {
    return error(Fault::kTransient);
  }
  if (status == kUnauthorized) return error(Fault::kConfig, "check the credentials");
  if (reason == kLacksScope) return error(Fault::kConfig, kScopeAdvice);
  if (reason == "accessDenied") {
    return error(Fault::kConfig, "walferry needs " + missing_right(*this, need));
  }
  if (reason == "billingNotEnabled") return error(Fault::kConfig, "turn on the project's billing");
  if (reason == "accessNotConfigured") {
    return error(Fault::kConfig, "enable bigquery.googleapis.com in the project");
  }
  if (reason == "quotaExceeded") {
    return error(Fault::kRejected, "this goes on once the quota has refilled").as_spent_quota();
  }
  if (status != kForbidden || reason == "responseTooLarge") return error(Fault::kRejected);
  return error(Fault::kConfig, "check the organization's policies, any proxy, and rest_endpoint");
}

Api::Api(std::string project, const DestinationConfig& config, HttpClient& http,
         Credentials& credentials)
    : project_(std::move(project)),
      base_url_(config.bigquery.rest_endpoint),
      timeout_(config.timeout),
      http_(http),
      credentials_(credentials) {
  if (base_url_.empty()) base_url_ = "https://bigquery.googleapis.com";
  if (base_url_.ends_with('/')) base_url_.pop_back();
  base_url_ += "/bigquery/v2/projects/" + percent_encode(project_);
}

HttpReply Api::call(const std::string& subject, const HttpRequest& request,
                    std::initializer_list<long> expected, std::string_view need) {
  const auto deadline = Clock::now() + timeout_;
  for (Backoff backoff = kCallBackoff;;) {
    HttpReply reply = send(request, request.method != "GET");
    if (reply.ok()) return reply;
    const Refusal refusal = Refusal::in(reply);
    if (std::ranges::count(expected, reply.status) != 0 &&
        (reply.status != kForbidden || refusal.reason == "accessDenied")) {
      return reply;
    }
    if (Clock::now() > deadline || !backoff.pause(refusal.patience())) {
      throw refusal.as_error(subject, need);
    }
  }
}

HttpReply Api::send(HttpRequest request, bool needs_lease) {
  request.url.insert(0, base_url_);
  request.headers.emplace_back("Content-Type: application/json");
  const std::size_t own_headers = request.headers.size();
  for (bool refreshed = false;; refreshed = true) {
    const Identity identity = credentials_.identity();
    request.headers.resize(own_headers);
    request.headers.push_back("Authorization: Bearer " + identity.token);
    if (!identity.quota_project.empty()) {
      request.headers.push_back("x-goog-user-project: " + identity.quota_project);
    }
    if (needs_lease) LeaseCheck::pass();
    HttpReply reply = http_.send(request);
    if (reply.status != kUnauthorized || refreshed) return reply;
    credentials_.discard(identity);
  }
}

void Api::refuse(const std::string& subject, const HttpReply& reply, std::string_view need) {
  throw Refusal::in(reply).as_error(subject, need);
}

std::string to_text(const nlohmann::json& body) {
  return body.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

std::vector<Field> known_fields(const nlohmann::json& schema) {
  std::vector<Field> fields;
  for (const nlohmann::json& field : schema.value("fields", nlohmann::json::array())) {
    if (const std::optional<FieldType> type = parse_type(field.at("type").get<std::string>())) {
      fields.push_back({field.at("name"), {type->scalar, field.value("mode", "") == "REPEATED"}});
    }
  }
  return fields;
}

}  // namespace walferry::bigquery
