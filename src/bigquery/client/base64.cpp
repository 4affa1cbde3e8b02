#include "bigquery/client/base64.h"

#include <absl/strings/escaping.h>

#include "base/error.h"

namespace walferry::bigquery {

std::string to_base64url(std::string_view bytes) {
  return absl::WebSafeBase64Escape({bytes.data(), bytes.size()});
}

std::string from_base64(std::string_view text) {
  std::string bytes;
  if (!absl::Base64Unescape({text.data(), text.size()}, &bytes)) {
    fail(Fault::kRejected, "BigQuery sent BYTES that are not base64");
  }
  return bytes;
}

}  // namespace walferry::bigquery
