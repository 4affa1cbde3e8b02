#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "model/row_batch.h"

namespace walferry {

// Values of one column that the destination could not hold as they were.
struct Alteration {
  std::string column;
  std::string rule;  // What was done, as in "NaN stored as NULL".
  std::uint64_t count = 0;
  std::vector<std::string> keys;  // From describe_key, for the first few of them.
};

// Counts one value of `rows`, whose columns are those of `spec`.
void count_alteration(std::vector<Alteration>& alterations, std::string_view rule,
                      const TableSpec& spec, const RowBatch& rows, std::size_t row,
                      std::size_t column);
// One warning for each. `label` names the table.
void log_alterations(std::string_view label, std::span<const Alteration> alterations);

}  // namespace walferry
