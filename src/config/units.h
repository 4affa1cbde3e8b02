#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace walferry {

// "250ms", "10s", "1.5 min", "1h30m", "7d". Only "0" needs no unit.
[[nodiscard]] std::optional<std::chrono::milliseconds> parse_duration(std::string_view text);
// "512KiB", "64 MB", "1.5GiB". As in PostgreSQL, a kB is 1,024 bytes. Only "0" needs no unit.
[[nodiscard]] std::optional<std::uint64_t> parse_size(std::string_view text);

// Rounded, for people: "250 ms", "3 min 20 s"; "1.5 GiB"; "1,234,567".
[[nodiscard]] std::string format_seconds(double seconds);
[[nodiscard]] std::string format_size(std::uint64_t bytes);
[[nodiscard]] std::string format_count(std::uint64_t count);
// "1 table", "2,000 tables".
[[nodiscard]] std::string counted(std::uint64_t count, const char* noun);

}  // namespace walferry
