#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace walferry {

// Values of one column that the destination could not hold as they were.
struct Alteration {
  std::string column;
  std::string rule;  // What was done, as in "NaN stored as NULL".
  std::uint64_t count = 0;
  std::vector<std::string> keys;  // From describe_key, for the first few of them.
};

}  // namespace walferry
