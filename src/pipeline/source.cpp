#include "pipeline/source.h"

#include "base/log.h"
#include "status/advice.h"

namespace walferry {

Source::Source(SourceSetup setup, Services& services, std::shared_ptr<SourceMonitor> monitor,
               Bell& ended)
    : setup_(std::move(setup)), services_(services), monitor_(std::move(monitor)), ended_(ended) {
  monitor_->status.with([&](SourceStatus& status) { status.name = setup_.source.name; });
  monitor_->set_state(SourceState::kConnecting);
  if (setup_.streams()) {
    slot_watch_.emplace(setup_, services.stream, *monitor_, [this](Clock::time_point before) {
      running_.with([&](Running& running) {
        if (running.began < before) running.abort.request_stop();
      });
    });
  }
}

void Source::start(postgres::ConnectionPair connections) {
  if (thread_.joinable()) return;
  connections_ = std::move(connections);
  thread_ = std::jthread([this](const std::stop_token& stop) { run(stop); });
}

Source::~Source() {
  stop();
}

void Source::stop() {
  thread_.request_stop();
  monitor_->bell.ring();
}

void Source::run(const std::stop_token& stop) {
  for (bool again = true; again && !stop.stop_requested();) {
    try {
      again = run_session(stop);
    } catch (const Gap& gap) {
      again = after_gap(gap, stop);
    } catch (const std::exception& error) {
      again = after_failure(as_error(error), stop);
    }
  }
  if (!failed_) monitor_->set_state(SourceState::kDone);
  resting_ = true;
  ended_.ring();
}

bool Source::run_session(const std::stop_token& stop) {
  const Running running{Clock::now(), {}};
  running_.exchange(running);
  connected_ = false;
  const Session::End end = [&] {
    Session session(
        {services_, setup_, monitor_, stop, running.abort, routes_, last_seen_, leftovers_},
        std::exchange(connections_, {}));
    connected_ = true;
    return session.run();
  }();
  if (end == Session::End::kCaughtUp) {
    const std::string missing = not_copied_summary(monitor_->status.get().not_copied);
    log::info("{}: {}{}{}", setup_.source.name, setup_.streams() ? "caught up" : "loaded",
              missing.empty() ? "" : "; ", missing);
  } else if (end == Session::End::kFellShort) {
    failed_ = true;
    monitor_->set_state(SourceState::kStopped, "not every table is up to date");
    log::error("{}: not every table is up to date; the reasons are above", setup_.source.name);
  }
  return end == Session::End::kAgain;
}

bool Source::after_gap(const Gap& gap, const std::stop_token& stop) {
  const std::string message = fmt::format(
      "stopped, because changes may be missing: {}. To load every table again, run {}, or set "
      "on_gap = \"reload\"",
      gap.what(), command_for("resync --all --from", setup_.source.name));
  monitor_->set_state(SourceState::kStopped, message);
  log::error("{}: {}", setup_.source.name, message);
  failed_ = resting_ = true;
  ended_.ring();
  while (!monitor_->requests.get().resync_all) {
    if (stop.stop_requested() || ends_by_itself()) return false;
    monitor_->bell.wait_for(std::chrono::seconds(1));
  }
  failed_ = resting_ = false;
  monitor_->set_state(SourceState::kConnecting);
  return true;
}

bool Source::after_failure(const Error& error, const std::stop_token& stop) {
  const auto now = Clock::now();
  const SourceState before = monitor_->status.get().state;
  // A session that lasted is not part of a run of failures.
  if (now - running_.get().began > std::chrono::seconds(10) && before == SourceState::kRunning) {
    backoff_.succeeded();
  }
  if (!backoff_.failing() || error.is_premature()) failing_since_ = now;
  const bool hopeless =
      error.fault() == Fault::kConfig || now - failing_since_ > services_.stream.timeout;
  const bool again = !stop.stop_requested() && !(ends_by_itself() && hopeless);
  const SourceState retrying =
      error.is_premature() ? SourceState::kConnecting : SourceState::kFailing;
  monitor_->set_state(again ? retrying : SourceState::kStopped, error.what());
  if (!again) {
    log::error("{}: {}", setup_.source.name, error.what());
  } else if (before == SourceState::kRunning || last_error_ != error.what()) {
    log_retry(setup_.source.name, error, error.what());
  }
  last_error_ = error.what();
  // A stop that breaks off a session which had not begun to stream leaves nothing undone.
  failed_ = !again && (!stop.stop_requested() || before != SourceState::kConnecting);
  backoff_.failed(now);
  // A server that restarts is soon back, and until then a try costs it next to nothing.
  const bool restarting = !connected_ && error.fault() == Fault::kTransient &&
                          now - failing_since_ < std::chrono::seconds(20);
  const auto next = restarting ? std::min(backoff_.next(), now + std::chrono::milliseconds(400))
                               : backoff_.next();
  while (again && !stop.stop_requested() && Clock::now() < next) {
    monitor_->bell.wait_for(next - Clock::now());
  }
  return again;
}

}  // namespace walferry
