#pragma once

#include <openssl/crypto.h>

#include <optional>
#include <string>

#include "config/url.h"
#include "config/words.h"

namespace walferry::observe {

// The headers of a request that decide whether it is served. Empty means absent.
struct Caller {
  bool changes_state = false;
  std::string host;
  std::string origin;
  std::string fetch_site;
  std::string content_type;
  std::string authorization;
  // It asks for the metrics, a probe, or a file that the page needs to ask for the token.
  bool wants_open_path = false;

  [[nodiscard]] bool bears(std::string_view token) const {
    constexpr std::string_view kScheme = "bearer ";
    if (!lower_case(authorization).starts_with(kScheme)) return false;
    const std::string_view given = trim(std::string_view(authorization).substr(kScheme.size()));
    return given.size() == token.size() &&
           CRYPTO_memcmp(given.data(), token.data(), given.size()) == 0;
  }
  [[nodiscard]] bool is_another_page() const {
    if (!fetch_site.empty()) return fetch_site != "same-origin";
    return !origin.empty() && origin != "http://" + host && origin != "https://" + host;
  }
};

struct Refusal {
  int status = 0;
  std::string reason;
};

// Who may use the listener.
struct AccessRules {
  bool on_loopback = true;
  std::string token;

  [[nodiscard]] std::optional<Refusal> check(const Caller& caller) const {
    // A page can point its own DNS name at 127.0.0.1, and would then count as the same origin.
    const auto host = HostPort::parse(caller.host);
    if (on_loopback && !caller.host.empty() && !(host && host->is_loopback())) {
      return Refusal{403, "this listener answers only as localhost or 127.0.0.1; use one of those"};
    }
    if (caller.changes_state) {
      if (caller.is_another_page()) return Refusal{403, "another web page may not change anything"};
      // No browser sends this type to another site without asking it first.
      if (!lower_case(caller.content_type).starts_with("application/json")) {
        return Refusal{415, "send Content-Type: application/json"};
      }
    } else if (on_loopback || caller.wants_open_path) {
      // Elsewhere even reading needs the token, since errors quote keys.
      return std::nullopt;
    }
    if (!token.empty() && !caller.bears(token)) {
      return Refusal{401,
                     "the token is missing or wrong; set `token` or WALFERRY_TOKEN as the "
                     "running walferry has it"};
    }
    if (token.empty() && !on_loopback) {
      return Refusal{403,
                     "off loopback, only the metrics and the probes need no token; start walferry "
                     "with `token` or WALFERRY_TOKEN set"};
    }
    return std::nullopt;
  }
};

}  // namespace walferry::observe
