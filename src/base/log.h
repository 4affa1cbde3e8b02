#pragma once

#include <fmt/core.h>

#include <cstdint>
#include <string_view>
#include <utility>

// Log lines go to standard error. Every function here is thread-safe.
namespace walferry::log {

enum class Level : std::uint8_t { kDebug, kInfo, kWarn, kError, kOff };
enum class Format : std::uint8_t { kText, kJson };

void configure(Level level, Format format);
void write(Level level, std::string_view message);

// Whether standard error is a terminal that shows text logs.
[[nodiscard]] bool interactive();
// Keeps one line, such as a progress bar, under the log on a terminal. Empty removes it.
void set_footer(std::string_view line);

template <typename... Args>
void debug(fmt::format_string<Args...> format, Args&&... args) {
  write(Level::kDebug, fmt::format(format, std::forward<Args>(args)...));
}
template <typename... Args>
void info(fmt::format_string<Args...> format, Args&&... args) {
  write(Level::kInfo, fmt::format(format, std::forward<Args>(args)...));
}
template <typename... Args>
void warn(fmt::format_string<Args...> format, Args&&... args) {
  write(Level::kWarn, fmt::format(format, std::forward<Args>(args)...));
}
template <typename... Args>
void error(fmt::format_string<Args...> format, Args&&... args) {
  write(Level::kError, fmt::format(format, std::forward<Args>(args)...));
}

}  // namespace walferry::log
