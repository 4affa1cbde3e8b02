#include <malloc.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <exception>
#include <optional>
#include <thread>

#include "base/timing.h"
#include "cli/command.h"
#include "cli/destination_handle.h"
#include "observe/dogstatsd.h"
#include "observe/listener.h"
#include "observe/terminal.h"
#include "pipeline/pipeline.h"

namespace walferry::cli {
namespace {

using namespace std::chrono_literals;

// Batches are allocated on one thread and freed on another. With an arena for each thread, and
// thresholds that rise by themselves, glibc would keep many times the memory that is in use.
void tune_allocator() {
  mallopt(M_ARENA_MAX, 2);
  mallopt(M_MMAP_THRESHOLD, 4 * kMiB);
  mallopt(M_TRIM_THRESHOLD, 16 * kMiB);
}

// Takes SIGTERM, SIGINT and SIGHUP on a thread of its own, so that the process can be ended
// whatever the rest is stuck on.
struct SignalWatch {
  // Until this is set there is nothing to flush, and a request to stop ends the process at once.
  // Afterwards it has 30 s, or until a second request, before it ends with 1.
  std::atomic<bool> working = false;
  std::atomic<bool> stop_requested = false;
  std::atomic<bool> reload_requested = false;

  [[noreturn]] void run(const Signals& signals, int status_if_early) {
    for (std::optional<int> number; number != SIGTERM && number != SIGINT;) {
      number = signals.wait(24h);
      if (number == SIGHUP) reload_requested = true;
    }
    if (!working) _exit(status_if_early);
    stop_requested = true;
    const auto deadline = Clock::now() + 30s;
    bool asked_again = false;
    while (!asked_again && Clock::now() < deadline) {
      asked_again = signals.wait(100ms).value_or(SIGHUP) != SIGHUP;
    }
    log::set_footer("");
    log::error("{}; what is not yet stored will be read again at the next start",
               asked_again ? "stopping at once" : "could not finish within 30 s");
    _exit(kExitFailed);
  }
};

std::size_t terminal_width() {
  winsize size{};
  return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

// Shows loads as a bar on a terminal, and as a log line now and then elsewhere.
class ProgressDisplay {
 public:
  ~ProgressDisplay() { log::set_footer(""); }

  void show(const PipelineStatus& status) {
    const auto now = Clock::now();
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

 private:
  static constexpr auto kFirstLineAfter = 1s;
  static constexpr auto kLineInterval = 10s;

  observe::LoadProgress progress_;
  Clock::time_point next_line_ = Clock::now() + kFirstLineAfter;
};

void await_start(Pipeline& pipeline, LocalServer* local) {
  do {
    std::this_thread::sleep_for(1s);
    if (local != nullptr) local->keep_alive();
  } while (!pipeline.try_to_start());
  log::info("the destination answers");
}

void reload(Pipeline& pipeline, const ConfigFlags& flags, Config& config) {
  if (flags.file.empty()) {
    log::warn("SIGHUP reads the configuration file again, and this walferry has none");
    return;
  }
  try {
    const Config wanted = load_config(flags);
    Config next = config;
    next.sources = wanted.sources;
    next.unified = wanted.unified;
    pipeline.reconfigure(next);
    config = next;
    log::configure(wanted.log_level, wanted.log_format);
    if (const auto fixed = changes_needing_restart(config, wanted); !fixed.empty()) {
      log::warn("the changes to {} need a restart", join_words(fixed, "and"));
    }
    log::info("reloaded {}", flags.file);
  } catch (const std::exception& error) {
    log::error("{}\nThe configuration from before keeps running.", error.what());
  }
}

// Returns once the pipeline has ended, and says whether that was at a signal.
bool supervise(Pipeline& pipeline, SignalWatch& signals, DestinationHandle& handle,
               const ConfigFlags& flags, Config config) {
  LocalServer* const local = handle.local_server();
  std::optional<Clock::time_point> stopping;
  while (!pipeline.wait(100ms)) {
    if (local != nullptr) local->keep_alive();
    if (stopping) {
      // In time for it to take effect before SignalWatch ends the process.
      if (Clock::now() > *stopping + 20s) handle.destination().abandon();
    } else if (signals.stop_requested) {
      log::info("stopping once what was received is stored; a second signal stops at once");
      pipeline.stop();
      stopping = Clock::now();
    } else if (signals.reload_requested.exchange(false)) {
      reload(pipeline, flags, config);
    }
  }
  handle.destination().abandon();
  return stopping.has_value();
}

}  // namespace

int run_command(Arguments& arguments) {
  ConfigFlags flags;
  bool once = false;
  arguments.setup_options(flags);
  arguments.flag("--once", "Catch up with the source's present position, then exit", once);
  arguments.text({"--mode", "MODE", "load_and_stream, stream_only or load_only"}, flags.mode);
  arguments.text({"--on-gap", "ACTION", "stop or reload, if changes were lost (stop)"},
                 flags.on_gap);
  arguments.text({"--max-retained-wal", "SIZE", "Give up the slot past this much WAL (off)"},
                 flags.max_retained_wal);
  arguments.text({"--sync-interval", "TIME", "How often to write, as in 10s (auto)"},
                 flags.sync_interval);
  arguments.text({"--dogstatsd", "URL", "Push metrics to udp://host:port, or to `auto`"},
                 flags.dogstatsd);
  arguments.example("walferry run --source postgres://me@db/shop    # into a local ClickHouse");
  arguments.example(
      "walferry run --source postgres://me@db/shop --destination https://ch:8443 "
      "--tables 'app.*'");
  arguments.example("walferry run -c walferry.toml --once");
  arguments.parse();

  tune_allocator();
  // Its thread must be the first, and lasts until the process ends.
  static SignalWatch signals;
  std::thread(&SignalWatch::run, &signals, Signals(), once ? kExitFailed : kExitDone).detach();
  // A file that appears later must not take this one's place at a SIGHUP.
  flags.file = find_config_file(flags).value_or("");
  const Config config = load_config(flags);
  log::configure(config.log_level, config.log_format);

  DestinationHandle handle(config, DestinationHandle::IfInUse::kRefuse);
  Pipeline pipeline(config, handle.destination(), once);
  const observe::Control control{std::bind_front(&Pipeline::status, &pipeline),
                                 std::bind_front(&Pipeline::set_paused, &pipeline),
                                 std::bind_front(&Pipeline::resync, &pipeline),
                                 std::bind_front(&Pipeline::flush, &pipeline),
                                 std::bind_front(&Pipeline::cancel, &pipeline),
                                 std::bind_front(&Pipeline::await, &pipeline)};
  const auto listener = observe::open_listener(config, control);
  const bool started = pipeline.try_to_start();
  if (started) signals.working = true;

  LocalServer* const local = handle.local_server();
  if (local != nullptr) {
    log::info("a local ClickHouse keeps the copy in {}. {}", config.local.data,
              how_to_query(local->address(), config.local.data));
  }
  if (listener) log::info("the page and the metrics are at http://{}", listener->address());
  std::optional<observe::Ticker> dogstatsd;
  if (!config.dogstatsd.url.empty())
    dogstatsd = observe::push_to_dogstatsd(config.dogstatsd, control.status);
  if (!started) {
    await_start(pipeline, local);
    signals.working = true;
  }
  ProgressDisplay progress;
  const observe::Ticker ticker(log::interactive() ? 250ms : 500ms,
                               [&] { progress.show(pipeline.status()); });

  const bool interrupted = supervise(pipeline, signals, handle, flags, config);
  if (local != nullptr) {
    log::info("to query the copy later: walferry local-clickhouse --data {}", config.local.data);
  }
  if (interrupted && once) fail(Fault::kTransient, "stopped before it had caught up");
  return pipeline.succeeded() ? kExitDone : kExitFailed;
}

}  // namespace walferry::cli
