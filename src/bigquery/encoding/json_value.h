#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace walferry::bigquery {

struct StoredJson {
  std::string text;
  // The rule that changed its meaning, or empty. Spacing and the order of keys do not count.
  std::string_view rule;
};

// The document as a JSON column would keep it, in a form that reading it back gives again. None if
// BigQuery would refuse it.
[[nodiscard]] std::optional<StoredJson> stored_json(std::string_view text);

}  // namespace walferry::bigquery
