#pragma once

#include <optional>
#include <string>

namespace walferry::observe {

// The headers of a request that decide whether it is served. Empty means absent.
struct Caller {
  bool changes_state = false;
  std::string host;
  std::string origin;
  std::string fetch_site;
  std::string content_type;
  std::string authorization;
};

struct Refusal {
  int status = 0;
  std::string reason;
};

// Who may use the listener.
struct AccessRules {
  bool on_loopback = true;
  std::string token;

  [[nodiscard]] std::optional<Refusal> check(const Caller& caller) const;
};

}  // namespace walferry::observe
