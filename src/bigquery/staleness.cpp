#include "bigquery/staleness.h"

#include <fmt/format.h>

#include <array>

#include "base/error.h"
#include "bigquery/client/rest.h"
#include "bigquery/ddl/names.h"
#include "model/values.h"

namespace walferry::bigquery {

std::int64_t staleness_seconds(std::string_view interval) {
  constexpr std::int64_t kDay = 86'400;
  constexpr std::array<std::int64_t, 6> kUnits = {360 * kDay, 30 * kDay, kDay, 3600, 60, 1};
  if (interval.empty()) return 0;
  std::string_view left = interval;
  std::int64_t seconds = 0;
  for (const std::int64_t unit : kUnits) {
    const std::string_view digits = left.substr(0, left.find_first_of("- :."));
    const auto count = values::parse_number<std::uint32_t>(digits);
    if (!count) fail(Fault::kRejected, "cannot read a table's max_staleness, \"{}\"", interval);
    seconds += *count * unit;
    left.remove_prefix(std::min(digits.size() + 1, left.size()));
  }
  return seconds + (left.find_first_not_of('0') == std::string_view::npos ? 0 : 1);
}

void set_staleness(Rest& rest, const TableName& table, std::int64_t seconds) {
  rest.jobs().execute("ddl",
                      fmt::format("ALTER TABLE {} SET OPTIONS (max_staleness = INTERVAL {} SECOND)",
                                  quote_table(rest.project(), table), seconds));
}

}  // namespace walferry::bigquery
