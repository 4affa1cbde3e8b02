#pragma once

#include <string>
#include <string_view>

#include "model/schema.h"

namespace walferry::observe {

// Writes control characters, and bytes that are not UTF-8, as \xNN.
[[nodiscard]] std::string printable(std::string_view text);
// As a pattern would name it, so that two tables never read alike.
[[nodiscard]] std::string printable(const TableName& name);

}  // namespace walferry::observe
