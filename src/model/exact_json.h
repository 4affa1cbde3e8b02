#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>

// JSON whose strings may hold any bytes, as a SQL_ASCII database's names and labels do. A byte that
// is no UTF-8 is written as a NUL and two hex digits. PostgreSQL's text has no NUL, so all other
// strings are written as they are.
namespace walferry {

[[nodiscard]] std::string dump_exactly(nlohmann::json value);
// Throws what nlohmann::json::parse does.
[[nodiscard]] nlohmann::json parse_exactly(std::string_view text);

}  // namespace walferry
