#pragma once

#include <chrono>
#include <mutex>

#include "base/timing.h"
#include "bigquery/client/storage_client.h"
#include "config/config.h"
#include "http/client.h"

namespace walferry::bigquery {

// For the attempts of one call to Google, which ride out a single hiccup. Longer outages are for
// the pipeline to wait out.
constexpr Backoff kCallBackoff(std::chrono::seconds(3), std::chrono::milliseconds(50));
constexpr std::chrono::milliseconds kBriefPatience{1'000};

// Finds Google credentials as Google's libraries do, and keeps an access token fresh. Thread-safe.
class Credentials {
 public:
  Credentials(BigQueryConfig config, HttpClient& http) : config_(std::move(config)), http_(http) {}

  // Throws kConfig for credentials that are missing or refused, and kTransient otherwise.
  [[nodiscard]] Identity identity();
  // Makes the next identity a new one, unless `refused` has been replaced already.
  void discard(const Identity& refused) {
    const std::lock_guard lock(mutex_);
    if (identity_ == refused) refresh_at_ = expires_at_ = {};
  }

 private:
  using Clock = std::chrono::system_clock;  // It goes on while the machine sleeps.

  void refresh();

  const BigQueryConfig config_;
  HttpClient& http_;

  std::mutex mutex_;
  Identity identity_;
  Clock::time_point refresh_at_;
  Clock::time_point expires_at_;
};

}  // namespace walferry::bigquery
