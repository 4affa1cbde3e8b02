#pragma once

#include <chrono>

#include "bigquery/client/storage_client.h"
#include "config/config.h"
#include "http/client.h"

namespace walferry::bigquery {

struct AccessToken {
  Identity identity;
  std::chrono::seconds lifetime{};
};

// Finds Google credentials as Google's libraries do, and gets a token with them. Every file is read
// anew, so a rotated key or subject token needs no restart. Throws as Credentials::identity.
[[nodiscard]] AccessToken obtain_token(const BigQueryConfig& config, HttpClient& http,
                                       bool worked_before);

}  // namespace walferry::bigquery
