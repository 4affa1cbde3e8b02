#pragma once

#include <string>
#include <string_view>

namespace walferry::bigquery {

// The URL-safe alphabet with no padding, as in a JWT.
[[nodiscard]] std::string to_base64url(std::string_view bytes);
// Throws kRejected.
[[nodiscard]] std::string from_base64(std::string_view text);

}  // namespace walferry::bigquery
