#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace walferry {

// The names that an SQL expression uses, other than those of functions.
[[nodiscard]] std::vector<std::string> names_in(std::string_view expression);

}  // namespace walferry
