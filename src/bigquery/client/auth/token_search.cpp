#include "bigquery/client/auth/token_search.h"

#include <algorithm>

#include "base/timing.h"
#include "bigquery/client/auth/credentials_file.h"
#include "bigquery/client/credentials.h"
#include "config/url.h"
#include "config/words.h"

namespace walferry::bigquery {

std::string TokenSearch::secret(std::string value) {
  if (value.empty()) return value;
  secrets_.push_back(value);
  secrets_.push_back(percent_encode(value));
  return value;
}

std::string TokenSearch::ask(const Step& step, const HttpRequest& request) {
  // A metadata server can be silent in a machine's first seconds.
  const bool first_of_metadata = request.direct && !worked_before_;
  const auto patience = first_of_metadata ? 3 * kBriefPatience : kBriefPatience;
  const Clock::time_point asked = Clock::now();
  HttpReply reply = http_.send(request);
  for (Backoff backoff = kCallBackoff;
       reply.transient() && Clock::now() < asked + patience && backoff.pause(patience);) {
    reply = http_.send(request);
  }
  if (reply.ok()) return std::move(reply.body);
  // Outside its cloud there is none to wait for.
  const bool absent = first_of_metadata && !reply.complete();
  const bool unscoped = reply.status == 403 && lacks_scope(reply.body);
  stop(unscoped ? Step{step.name, std::string(kScopeAdvice)} : step,
       reply.complete() ? refusal_in(reply) : reply.error, reply.transient() && !absent);
}

// A server may echo its request, whole or cut short. So any stretch that a secret also has is
// withheld.
std::string TokenSearch::quote(std::string_view words) const {
  constexpr std::size_t kLongest = 500;
  constexpr std::size_t kStretch = 8;
  std::vector<bool> withheld(std::min(words.size(), kLongest));
  for (const std::string& secret : secrets_) {
    const std::size_t size = std::min(secret.size(), kStretch);
    for (std::size_t at = 0; at < withheld.size() && at + size <= words.size(); ++at) {
      if (!contains(secret, words.substr(at, size))) continue;
      for (std::size_t next = at; next < std::min(at + size, withheld.size()); ++next) {
        withheld[next] = true;
      }
    }
  }
  std::string text;
  for (std::size_t at = 0; at < withheld.size(); ++at) {
    if (!withheld[at]) {
      text += words[at] >= ' ' && words[at] <= '~' ? words[at] : ' ';
    } else if (at == 0 || !withheld[at - 1]) {
      text += "[withheld]";
    }
  }
  return text;
}

void TokenSearch::stop(const Step& step, std::string_view why, bool may_pass) const {
  const std::string what = fmt::format("could not get a Google token with {}: {}{}{}", origin_,
                                       step.name, step.name.empty() ? "" : ": ", why);
  if (may_pass) throw Error(Fault::kTransient, what);
  fail(Fault::kConfig, "{}; {}", what, step.advice);
}

// OAuth's form, or that of Google's other APIs.
std::string TokenSearch::refusal_in(const HttpReply& reply) const {
  const nlohmann::json body = parse_quietly(reply.body);
  const bool of_api = body.contains("error") && body.at("error").is_object();
  const std::string code = of_api ? text_in(body.at("error"), "status") : text_in(body, "error");
  const std::string words =
      of_api ? text_in(body.at("error"), "message") : text_in(body, "error_description");
  std::string text = fmt::format("HTTP {}", reply.status);
  if (!code.empty()) text += " " + quote(code);
  if (!words.empty()) text += fmt::format(" ({})", quote(words));
  return text;
}

}  // namespace walferry::bigquery
