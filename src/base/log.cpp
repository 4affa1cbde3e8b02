#include "base/log.h"

#include <spdlog/logger.h>
#include <spdlog/sinks/stdout_color_sinks.h>
#include <unistd.h>

#include <array>
#include <cstdio>
#include <memory>
#include <mutex>
#include <nlohmann/json.hpp>
#include <string>

namespace walferry::log {
namespace {

constexpr const char* kTextPattern = "%Y-%m-%d %H:%M:%S.%e %^%-7l%$ %v";
constexpr const char* kJsonPattern =
    R"({"time":"%Y-%m-%dT%H:%M:%S.%eZ","level":"%l","message":%v})";
constexpr const char* kClearLine = "\r\033[K";

struct Output {
  Output() { logger.set_pattern(kTextPattern); }

  std::mutex mutex;
  spdlog::logger logger{"walferry", std::make_shared<spdlog::sinks::stderr_color_sink_st>()};
  Format format = Format::kText;
  std::string footer;
};

Output& output() {
  // Never destroyed: threads may still log while the process exits.
  static auto* const instance = new Output;
  return *instance;
}

spdlog::level::level_enum to_spdlog(Level level) {
  constexpr std::array kLevels = {spdlog::level::debug, spdlog::level::info, spdlog::level::warn,
                                  spdlog::level::err, spdlog::level::off};
  return kLevels.at(static_cast<std::size_t>(level));
}

// Names and keys come from users' data, so they must not reach a terminal as control codes, nor
// pass for a log line of their own.
std::string printable(std::string_view message) {
  std::string text;
  for (const char c : message) {
    if (c == '\n') {
      text += "\n    ";
    } else if (static_cast<unsigned char>(c) < 0x20 || c == 0x7f) {
      text += fmt::format("\\x{:02x}", static_cast<int>(c));
    } else {
      text += c;
    }
  }
  return text;
}

void put(const std::string& text) {
  static_cast<void>(std::fputs(text.c_str(), stderr));
}

}  // namespace

void configure(Level level, Format format) {
  Output& out = output();
  const std::lock_guard lock(out.mutex);
  out.format = format;
  out.logger.set_level(to_spdlog(level));
  if (format == Format::kJson) {
    out.logger.set_pattern(kJsonPattern, spdlog::pattern_time_type::utc);
  } else {
    out.logger.set_pattern(kTextPattern);
  }
}

void write(Level level, std::string_view message) {
  Output& out = output();
  const std::lock_guard lock(out.mutex);
  if (!out.logger.should_log(to_spdlog(level))) return;
  const std::string text =
      out.format == Format::kJson
          ? nlohmann::json(message).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace)
          : printable(message);
  if (!out.footer.empty()) put(kClearLine);
  out.logger.log(to_spdlog(level), spdlog::string_view_t(text));
  put(out.footer);
}

bool interactive() {
  Output& out = output();
  const std::lock_guard lock(out.mutex);
  return out.format == Format::kText && isatty(STDERR_FILENO) == 1;
}

void set_footer(std::string_view line) {
  Output& out = output();
  const std::lock_guard lock(out.mutex);
  if (line.empty() && out.footer.empty()) return;
  out.footer = printable(line);
  put(kClearLine + out.footer);
}

}  // namespace walferry::log
