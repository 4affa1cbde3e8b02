#pragma once

#include <chrono>
#include <mutex>
#include <string_view>

#include "base/guarded.h"
#include "base/timing.h"
#include "bigquery/client/storage_client.h"
#include "config/config.h"
#include "http/client.h"

namespace walferry::bigquery {

// For the attempts of one call to Google, which ride out a single hiccup. Longer outages are for
// the pipeline to wait out.
constexpr Backoff kCallBackoff(std::chrono::seconds(3), std::chrono::milliseconds(50));
constexpr std::chrono::milliseconds kBriefPatience{1'000};

// Whether a refusal's body or message blames the token's scopes, and so not the caller's roles.
[[nodiscard]] bool lacks_scope(std::string_view refusal);
constexpr std::string_view kScopeAdvice =
    "the token lacks the access scope for this, which no role makes up for. A Compute Engine VM's "
    "default scopes leave BigQuery out, as do a GKE node's: stop the VM and run `gcloud compute "
    "instances set-service-account VM --scopes=cloud-platform`, or use workload identity or "
    "credentials_file. A user's login needs the cloud-platform scope too";

// Keeps an access token fresh. Thread-safe.
class Credentials {
 public:
  Credentials(BigQueryConfig config, HttpClient& http) : config_(std::move(config)), http_(http) {}

  // Throws kConfig for credentials that are missing or refused, and kTransient otherwise.
  [[nodiscard]] Identity identity();
  // Makes the next identity a new one, unless `refused` has been replaced already.
  void discard(const Identity& refused) {
    held_.with([&](Held& held) {
      if (held.identity == refused) held.refresh_at = held.expires_at = {};
    });
  }

 private:
  using Clock = std::chrono::system_clock;  // It goes on while the machine sleeps.

  struct Held {
    Identity identity;
    Clock::time_point refresh_at;
    Clock::time_point expires_at;
  };

  const BigQueryConfig config_;
  HttpClient& http_;

  std::mutex refreshing_;
  Guarded<Held> held_;
};

}  // namespace walferry::bigquery
