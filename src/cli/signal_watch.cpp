#include "cli/signal_watch.h"

#include <unistd.h>

#include <chrono>
#include <thread>

#include "base/log.h"
#include "cli/command.h"
#include "cli/local/system.h"

namespace walferry::cli {
namespace {

using namespace std::chrono_literals;

constexpr auto kStopDeadline = 30s;

[[noreturn]] void enforce_stop(const Signals& signals) {
  const auto deadline = std::chrono::steady_clock::now() + kStopDeadline;
  bool asked_again = false;
  while (!asked_again && std::chrono::steady_clock::now() < deadline) {
    asked_again = signals.wait(100ms).value_or(SIGHUP) != SIGHUP;
  }
  log::set_footer("");
  log::error("{}; what is not yet stored will be read again at the next start",
             asked_again ? "stopping at once" : "could not finish within 30 s");
  _exit(kExitFailed);
}

}  // namespace

SignalWatch::SignalWatch(int status_if_early) {
  const Signals signals{SIGTERM, SIGINT, SIGHUP};
  std::thread([signals, status_if_early, flags = flags_] {
    for (std::optional<int> number; number != SIGTERM && number != SIGINT;) {
      number = signals.wait(24h);
      if (number == SIGHUP) flags->reload = true;
    }
    if (!flags->working) _exit(status_if_early);
    flags->stop = true;
    enforce_stop(signals);
  }).detach();
}

}  // namespace walferry::cli
