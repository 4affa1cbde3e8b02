#include "cli/progress_display.h"

#include <sys/ioctl.h>
#include <unistd.h>

namespace walferry::cli {
namespace {

using namespace std::chrono_literals;

constexpr auto kRefresh = 250ms;
constexpr auto kFirstLineAfter = 1s;
constexpr auto kLineInterval = 10s;

std::size_t terminal_width() {
  winsize size{};
  return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

}  // namespace

ProgressDisplay::ProgressDisplay(const observe::Control& control)
    : next_line_(std::chrono::steady_clock::now() + kFirstLineAfter),
      ticker_(log::interactive() ? kRefresh : 2 * kRefresh,
              [this, &control] { show(control.status()); }) {}

void ProgressDisplay::show(const PipelineStatus& status) {
  const auto now = std::chrono::steady_clock::now();
  const auto report = progress_.update(now, status);
  const bool interactive = log::interactive();
  log::set_footer(report && interactive ? report->bar(terminal_width()) : "");
  if (!report) {
    next_line_ = now + kFirstLineAfter;
  } else if (!interactive && now >= next_line_) {
    log::info("{}", report->line());
    next_line_ = now + kLineInterval;
  }
}

}  // namespace walferry::cli
