#include <malloc.h>

#include <chrono>
#include <exception>
#include <optional>
#include <thread>

#include "base/error.h"
#include "cli/commands.h"
#include "cli/config_arguments.h"
#include "cli/destination_handle.h"
#include "cli/progress_display.h"
#include "cli/signal_watch.h"
#include "config/words.h"
#include "observe/dogstatsd.h"
#include "observe/listener.h"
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

class PipelineControl final : public observe::Control {
 public:
  explicit PipelineControl(Pipeline& pipeline) : pipeline_(&pipeline) {}

  [[nodiscard]] PipelineStatus status() const override { return pipeline_->status(); }
  void set_paused(const std::string& source, bool paused) override {
    pipeline_->set_paused(source, paused);
  }
  void resync(const std::string& source, const std::optional<TableName>& table) override {
    pipeline_->resync(source, table);
  }
  Flushed flush(const std::string& source, const TableName& table, Lsn position) override {
    return pipeline_->flush(source, table, position);
  }

 private:
  Pipeline* pipeline_;
};

std::unique_ptr<observe::Listener> open_listener(const Config& config, observe::Control& control) {
  if (config.listen.empty()) return nullptr;
  try {
    return std::make_unique<observe::Listener>(config.listen, config.token, control);
  } catch (const Error& error) {
    if (!config.listen_is_default) throw;
    log::warn("{}. Going on without the page and the metrics", error.what());
    return nullptr;
  }
}

class RunCommand final : public Command {
 public:
  [[nodiscard]] Help help() const override {
    return {"run",
            "Load the tables, then stream their changes",
            {"walferry run --source postgres://me@db/shop    # into a local ClickHouse",
             "walferry run --source postgres://me@db/shop --destination https://ch:8443 "
             "--tables 'app.*'",
             "walferry run -c walferry.toml --once"}};
  }

  void declare(Arguments& arguments) override {
    declare_setup(arguments, flags_);
    arguments.flag("--once", "Catch up with the source's present position, then exit", once_);
    arguments.text({"--mode", "MODE", "load_and_stream, stream_only or load_only"}, flags_.mode);
    arguments.text({"--on-gap", "ACTION", "stop or reload, if changes were lost (stop)"},
                   flags_.on_gap);
    arguments.text({"--max-retained-wal", "SIZE", "Give up the slot past this much WAL (off)"},
                   flags_.max_retained_wal);
    arguments.text({"--sync-interval", "TIME", "How often to write, as in 10s (auto)"},
                   flags_.sync_interval);
    declare_listen(arguments, flags_);
    arguments.text({"--dogstatsd", "URL", "Push metrics to udp://host:port, or to `auto`"},
                   flags_.dogstatsd);
    declare_logging(arguments, flags_);
  }

  int run() override {
    tune_allocator();
    SignalWatch signals(once_ ? kExitFailed : kExitDone);
    configure_logging(flags_);
    // A file that appears later must not take this one's place at a SIGHUP.
    flags_.file = find_config_file(flags_).value_or("");
    config_ = load_config(flags_);
    log::configure(config_.log_level, config_.log_format);

    DestinationHandle handle(config_, DestinationHandle::IfInUse::kRefuse);
    Pipeline pipeline(config_, handle.destination(), once_);
    PipelineControl control(pipeline);
    const auto listener = open_listener(config_, control);
    const bool started = pipeline.try_to_start();
    if (started) signals.begin_work();

    LocalServer* const local = handle.local_server();
    if (local != nullptr) introduce(*local);
    if (listener) log::info("the page and the metrics are at http://{}", listener->address());
    std::optional<observe::DogStatsd> dogstatsd;
    if (!config_.dogstatsd.url.empty()) dogstatsd.emplace(config_.dogstatsd, control);
    if (!started) {
      await_start(pipeline, local);
      signals.begin_work();
    }
    const ProgressDisplay progress(control);

    const bool interrupted = supervise(pipeline, signals, local);
    if (local != nullptr) {
      log::info("to query the copy later: walferry local-clickhouse --data {}", config_.local.data);
    }
    if (interrupted && once_) fail(Fault::kTransient, "stopped before it had caught up");
    return pipeline.succeeded() ? kExitDone : kExitFailed;
  }

 private:
  void introduce(const LocalServer& local) const {
    log::info("a local ClickHouse keeps the copy in {}. {}", config_.local.data,
              how_to_query(local.address(), config_.local.data));
  }

  static void await_start(Pipeline& pipeline, LocalServer* local) {
    do {
      std::this_thread::sleep_for(1s);
      if (local != nullptr) local->keep_alive();
    } while (!pipeline.try_to_start());
    log::info("the destination answers");
  }

  // Returns once the pipeline has ended, and says whether that was at a signal.
  bool supervise(Pipeline& pipeline, SignalWatch& signals, LocalServer* local) {
    bool stopping = false;
    while (!pipeline.wait(100ms)) {
      if (local != nullptr) local->keep_alive();
      if (stopping) continue;
      if (signals.stop_requested()) {
        log::info("stopping once what was received is stored; a second signal stops at once");
        pipeline.stop();
        stopping = true;
      } else if (signals.take_reload_request()) {
        reload(pipeline);
      }
    }
    return stopping;
  }

  void reload(Pipeline& pipeline) {
    if (flags_.file.empty()) {
      log::warn("SIGHUP reads the configuration file again, and this walferry has none");
      return;
    }
    try {
      const Config wanted = load_config(flags_);
      Config next = config_;
      next.sources = wanted.sources;
      next.unified = wanted.unified;
      pipeline.reconfigure(next);
      config_ = next;
      log::configure(wanted.log_level, wanted.log_format);
      if (const auto fixed = changes_needing_restart(config_, wanted); !fixed.empty()) {
        log::warn("the changes to {} need a restart", join_words(fixed, "and"));
      }
      log::info("reloaded {}", flags_.file);
    } catch (const std::exception& error) {
      log::error("{}\nThe configuration from before keeps running.", error.what());
    }
  }

  ConfigFlags flags_;
  bool once_ = false;
  Config config_;
};

}  // namespace

std::unique_ptr<Command> make_run_command() {
  return std::make_unique<RunCommand>();
}

}  // namespace walferry::cli
