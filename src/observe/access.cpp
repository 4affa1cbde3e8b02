#include "observe/access.h"

#include <openssl/crypto.h>

#include "config/url.h"
#include "config/words.h"

namespace walferry::observe {
namespace {

bool bears(std::string_view authorization, std::string_view token) {
  constexpr std::string_view kScheme = "bearer ";
  if (!lower_case(authorization).starts_with(kScheme)) return false;
  const std::string_view given = trim(authorization.substr(kScheme.size()));
  return given.size() == token.size() &&
         CRYPTO_memcmp(given.data(), token.data(), given.size()) == 0;
}

bool is_from_another_page(const Caller& caller) {
  if (!caller.fetch_site.empty()) return caller.fetch_site != "same-origin";
  return !caller.origin.empty() && caller.origin != "http://" + caller.host &&
         caller.origin != "https://" + caller.host;
}

}  // namespace

std::optional<Refusal> AccessRules::check(const Caller& caller) const {
  // A page can point its own DNS name at 127.0.0.1, and would then count as the same origin.
  const auto host = HostPort::parse(caller.host);
  if (on_loopback && !caller.host.empty() && !(host && host->is_loopback())) {
    return Refusal{403, "this listener answers only as localhost or 127.0.0.1; use one of those"};
  }
  if (!caller.changes_state) return std::nullopt;
  if (is_from_another_page(caller)) return Refusal{403, "another web page may not change anything"};
  // No browser sends this type to another site without asking it first.
  if (!lower_case(caller.content_type).starts_with("application/json")) {
    return Refusal{415, "send Content-Type: application/json"};
  }
  if (!token.empty() && !bears(caller.authorization, token)) {
    return Refusal{401,
                   "the token is missing or wrong; set `token` or WALFERRY_TOKEN as the "
                   "running walferry has it"};
  }
  if (token.empty() && !on_loopback) {
    return Refusal{403,
                   "off loopback, changes need a token; start walferry with `token` or "
                   "WALFERRY_TOKEN set"};
  }
  return std::nullopt;
}

}  // namespace walferry::observe
