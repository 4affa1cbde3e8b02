#pragma once

#include <fmt/core.h>

#include <algorithm>
#include <string>
#include <string_view>

#include "config/words.h"

namespace walferry {

// A command to paste, as in "`walferry resume jp`". Without the name it would be for every source.
[[nodiscard]] inline std::string command_for(std::string_view command, const std::string& source) {
  if (std::ranges::all_of(source, is_bare)) return fmt::format("`walferry {} {}`", command, source);
  std::string quoted;
  for (const char c : source) quoted += c == '\'' ? R"('\'')" : std::string(1, c);
  return fmt::format("`walferry {} '{}'`", command, quoted);
}

}  // namespace walferry
