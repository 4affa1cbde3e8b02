#pragma once

#include <chrono>
#include <initializer_list>
#include <nlohmann/json.hpp>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "bigquery/client/credentials.h"
#include "bigquery/encoding/types.h"
#include "config/config.h"

namespace walferry::bigquery {

constexpr long kForbidden = 403;
constexpr long kNotFound = 404;
constexpr long kExists = 409;
constexpr long kStale = 412;

// Why BigQuery did not do what a call or a job asked. The reason decides what follows, since one
// status, 403, stands for a missing role, a spent quota, a rate limit and a result that is too big.
struct Refusal {
  long status = 0;     // 0 where the reply itself was ok, or never came.
  std::string reason;  // Empty where there was no body, or a proxy's.
  std::string message;
  bool transient = false;  // By the status alone.

  [[nodiscard]] static Refusal in(const HttpReply& reply);

  // How long it is worth asking again at once; zero if not at all.
  [[nodiscard]] std::chrono::milliseconds patience() const;
  // `need` is as in Api::call.
  [[nodiscard]] Error as_error(std::string_view subject, std::string_view need = {}) const;
};

// Sends requests to BigQuery's REST API for one project. Thread-safe.
class Api {
 public:
  Api(std::string project, const DestinationConfig& config, HttpClient& http,
      Credentials& credentials);

  [[nodiscard]] const std::string& project() const { return project_; }

  // The request's URL starts after the project's. Rides out rate limits and a brief fault, and
  // throws Error after that. `subject` names the place in messages. The statuses in `expected` are
  // returned, not thrown; kForbidden only where a permission is missing. For that case, `need` ends
  // the sentence "walferry needs", if the usual roles are not what it takes.
  HttpReply call(const std::string& subject, const HttpRequest& request,
                 std::initializer_list<long> expected = {}, std::string_view need = {});
  // One attempt, but for a token that has to be renewed. Returns whatever is answered. A request
  // that may change a table `needs_lease`; see LeaseCheck.
  [[nodiscard]] HttpReply send(HttpRequest request, bool needs_lease = false);
  // Throws what `call` would for a reply that is not ok.
  [[noreturn]] static void refuse(const std::string& subject, const HttpReply& reply,
                                  std::string_view need = {});

 private:
  std::string project_;
  std::string base_url_;
  std::chrono::milliseconds timeout_;
  HttpClient& http_;
  Credentials& credentials_;
};

// Runs `read`, which takes apart JSON that may have any shape.
template <typename Read>
auto read_json(const Read& read) {
  try {
    return read();
  } catch (const nlohmann::json::exception&) {
    fail(Fault::kTransient, "BigQuery sent a reply that walferry cannot read; check rest_endpoint");
  }
}

template <typename Read>
auto read_reply(const HttpReply& reply, const Read& read) {
  return read_json([&] {
    nlohmann::json body = nlohmann::json::parse(reply.body);
    return read(body);
  });
}

[[nodiscard]] std::string to_text(const nlohmann::json& body);

// The fields of a table's or a result's schema that have a type which walferry knows.
[[nodiscard]] std::vector<Field> known_fields(const nlohmann::json& schema);

}  // namespace walferry::bigquery
