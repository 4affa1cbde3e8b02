#include "pipeline/session.h"

#include <algorithm>
#include <thread>

#include "base/log.h"
#include "base/pace.h"
#include "plan/selection.h"
#include "postgres/catalog/server.h"
#include "postgres/replication/slot.h"
#include "recovery/resumption.h"
#include "state/state_format.h"
#include "status/advice.h"

namespace walferry {
namespace {

using std::chrono::milliseconds;
using std::chrono::seconds;
using Purpose = postgres::Connection::Purpose;

// How often what rings no bell is looked at, while the session waits for it.
constexpr milliseconds kSoon{10};
constexpr std::chrono::microseconds kSpacingPerTable{20};
constexpr seconds kLongestWindDown{25};

postgres::Endpoint endpoint_of(const Session::Ties& ties) {
  return source_endpoint(ties.setup, ties.services.stream.timeout, ties.abort.get_token());
}

}  // namespace

// The shared pools, and threads of the session's own for the control lane.
class Session::Lanes final : public Executor {
 public:
  Lanes(Services& services, const void* owner) : services_(services), owner_(owner) {}

  void submit(Lane lane, std::function<void()> task, std::string series) override {
    ThreadPool& pool = lane == Lane::kControl  ? *control_
                       : lane == Lane::kTables ? services_.tables
                       : lane == Lane::kLoads  ? services_.loaders
                                               : services_.chores;
    pool.submit(std::move(task), owner_, std::move(series));
  }
  void pause(Clock::duration length) override { std::this_thread::sleep_for(length); }
  // Waits for the tasks that are running on it.
  void close_control_lane() { control_.reset(); }

 private:
  Services& services_;
  const void* const owner_;
  // An observation, a save and a retry of the publication's edits.
  std::optional<ThreadPool> control_{3};
};

Session::Session(Ties ties, postgres::ConnectionPair open)
    : ties_(std::move(ties)),
      slot_(ties_.setup.slot()),
      link_(
          std::make_shared<SourceLink>(ties_.setup.source.name, endpoint_of(ties_), ties_.monitor)),
      control_(postgres::Connection::reuse(std::move(open.queries), endpoint_of(ties_),
                                           Purpose::kQueries)),
      holder_(postgres::Connection::reuse(
          std::move(open.replication), endpoint_of(ties_),
          ties_.setup.streams() ? Purpose::kReplication : Purpose::kQueries)),
      lanes_(std::make_shared<Lanes>(ties_.services, ties_.monitor.get())) {}

Session::~Session() {
  ties_.abort.request_stop();
  if (streamer_ && streamer_->continuous()) ties_.last_seen = link_->acks->newest_commit();
  streamer_.reset();
  ties_.monitor->end_session();
  for (const auto& channel : ties_.routes.channels()) ties_.leftovers.channels.push_back(channel);
  lanes_->close_control_lane();
}

Session::End Session::run() {
  if (!become_active()) return End::kStopped;
  store_.emplace(ties_.services.state_writer, slot_, ties_.setup.owner());
  requests_.emplace(*ties_.monitor, store_->record().requests);
  if (!wait_while_paused()) return End::kStopped;
  start();
  try {
    return follow();
  } catch (const Gap& gap) {
    // No save that is under way may outrank this one.
    lanes_->close_control_lane();
    record_gap(ties_.setup, *store_, gap);
    if (ties_.setup.source.on_gap == OnGap::kStop) throw;
    fail(Fault::kTransient, "{}", gap.what());
  }
}

bool Session::become_active() {
  const std::string server_start = holder_.with([this](postgres::Connection& holder) {
    const postgres::Result result =
        holder.query("SELECT pg_backend_pid(), extract(epoch FROM pg_postmaster_start_time())");
    holder_pid_ = static_cast<int>(result.front().integer(0));
    return result.front().text(1);
  });
  Leftovers& leftovers = ties_.leftovers;
  const auto is_left_over = [&] {
    return leftovers.server_start == server_start &&
           postgres::holds_lock(*control_, leftovers.holder_pid, slot_);
  };
  const auto try_lock = [&](postgres::Connection& holder) {
    return postgres::try_lock(holder, slot_);
  };
  const auto began = Clock::now();
  bool told = false;
  while (!holder_.with(try_lock)) {
    // The lock of a process that has just ended lingers for a moment.
    const auto waited = Clock::now() - began;
    const bool is_own = !told && waited > milliseconds(500) && is_left_over();
    if (is_own && waited > seconds(5)) {
      fail(Fault::kTransient,
           "the server process {0} of its last connection has not ended, and holds the source; if "
           "it stays, run SELECT pg_terminate_backend({0})",
           leftovers.holder_pid);
    }
    if (waited > seconds(5) && (ties_.services.once || !ties_.setup.streams())) {
      fail(Fault::kConfig, "another walferry is replicating this source; stop it first");
    }
    if (waited > milliseconds(500) && !is_own && !std::exchange(told, true)) stand_by();
    // By now the lock cannot be one that this process has left behind.
    if (waited > ties_.services.stream.timeout + seconds(5) &&
        ties_.monitor->requests.exchange({}) != ControlRequest{}) {
      log::warn("{}: a pause, resume or resync was not carried out; ask the active walferry",
                link_->source);
    }
    if (ties_.stop.stop_requested()) return false;
    ties_.monitor->bell.wait_for(milliseconds(told ? 250 : 50));
  }
  holder_.with([this](postgres::Connection& holder) {
    postgres::require_no_other_owner(holder, slot_, ties_.setup.owner());
    postgres::lock_as_owner(holder, slot_, ties_.setup.owner());
  });
  leftovers.holder_pid = holder_pid_;
  leftovers.server_start = server_start;
  if (told) ties_.monitor->set_state(SourceState::kConnecting);
  return true;
}

void Session::stand_by() {
  postgres::require_no_other_owner(*control_, slot_, ties_.setup.owner());
  ties_.monitor->stand_by();
  // The active one will see later commits, or another history.
  ties_.last_seen.reset();
  log::info("{}: another walferry is active; standing by", link_->source);
}

bool Session::earlier_writes_have_ended() {
  std::erase_if(ties_.leftovers.channels, [](const std::weak_ptr<TableChannel>& left) {
    const std::shared_ptr<TableChannel> channel = left.lock();
    return !channel || channel->close();
  });
  return ties_.leftovers.channels.empty();
}

bool Session::wait_while_paused() {
  for (bool told = false;; ties_.monitor->bell.wait_for(seconds(1))) {
    const Requests& requests = requests_->take();
    if (requests_->dirty()) {
      store_->write({encode_state(slot_, requests_->begin_save())});
      requests_->saved();
    }
    const bool quiet = earlier_writes_have_ended();
    if (!requests.paused) {
      if (told) ties_.monitor->set_state(SourceState::kConnecting);
      return true;
    }
    const std::string advice = command_for("resume", link_->source);
    if (ties_.services.once) fail(Fault::kConfig, "it is paused; run {}", advice);
    if (quiet && !std::exchange(told, true)) {
      ties_.monitor->set_state(SourceState::kPaused);
      log::warn("{}: paused; its slot retains WAL until {}", link_->source, advice);
    }
    if (ties_.stop.stop_requested()) return false;
    // Fails if the lock has gone with its connection.
    holder_.with([](postgres::Connection& holder) { holder.query("SELECT"); });
  }
}

void Session::start() {
  Services& services = ties_.services;
  const SourceSetup& setup = ties_.setup;
  SourceRecord& record = store_->record();
  if (record.tables.empty() && setup.source.mode != Mode::kStreamOnly &&
      !services.several_sources) {
    // The loaders log in while the slot and the tables are made, one at a time to spare the server.
    lanes_->submit(Executor::Lane::kLoads,
                   [link = link_, count = services.load.threads] { link->pool.try_to_open(count); },
                   {});
  }
  if (setup.streams()) {
    record.expect_stream();
    const Resumption resumption =
        resume(setup, *control_, holder_, *store_, services.destination, ties_.last_seen, [this] {
          if (ties_.stop.stop_requested()) ties_.abort.request_stop();
        });
    if (resumption.afresh) ties_.last_seen.reset();
    const Checkpoint& checkpoint = *record.checkpoint;
    stream_start_ = {slot_, setup.streamed_publications(checkpoint), checkpoint.position,
                     ReplayCheck(checkpoint.position, resumption.slot_position, ties_.last_seen,
                                 checkpoint.unproven),
                     setup.destination.batch_rows};
    ties_.monitor->lacks_inserts = setup.keeps_publication() && checkpoint.insert_publication == 0;
    ties_.monitor->inserts_ready = false;
    if (services.once) goal_ = postgres::durable_position(*control_);
    ties_.monitor->would_be_synchronous = postgres::would_be_synchronous(*control_);
  } else {
    // Each run takes a new copy, and the server need not be the one it was.
    for (auto& [key, table] : record.tables) table.go_stale();
  }

  const std::string system =
      setup.streams() ? record.checkpoint->system : postgres::system_identifier(*control_);
  const bool standby = setup.streams() && record.checkpoint->server->standby;
  const SourceAccess access{setup,       link_,  services.spool_space, services.load.rows_per_range,
                            holder_pid_, standby};
  const std::shared_ptr<SourceControl> source = control_source(access, std::move(control_));
  Context context{setup,        services.stream, services.load.tables_at_once, services.once, link_,
                  ties_.routes, services.writer, services.destination.traits()};
  context.rested_at = services.rested_at;
  const LoadTools tools{
      services.destination, services.health, services.spare_batches, source, lanes_,
      services.load.threads};
  coordinator_.emplace(Coordinator::Ties{context, *store_, *requests_, inbox_, source, tools,
                                         services.several_sources, system});
  ties_.monitor->acks.exchange(link_->acks);
}

bool Session::continuous() const {
  return streamer_ ? streamer_->continuous() : !ties_.setup.streams();
}

Clock::time_point Session::tick() {
  Clock::time_point next;
  try {
    next = coordinator_->tick(continuous());
  } catch (const Error&) {
    // A stream that has failed takes the lease with it, and knows better why.
    if (streamer_) streamer_->check();
    throw;
  }
  if (streamer_) {
    streamer_->check();
    streamer_->confirm(coordinator_->checkpointer().confirmable());
  }
  link_->pool.close_idle();
  return next;
}

Session::End Session::follow() {
  Pace ticks;
  for (bool running = false;;) {
    const Clock::time_point next = tick();
    if (stream_start_ && coordinator_->admit_stream()) {
      streamer_ = std::make_unique<Streamer>(
          holder_.release(), *std::exchange(stream_start_, std::nullopt), ties_.services.stream,
          ties_.services.writer, ties_.services.spool_space, *link_, ties_.routes, inbox_);
    }
    if (!running && continuous() && coordinator_->has_looked()) {
      running = true;
      ties_.monitor->set_state(SourceState::kRunning);
      if (streamer_) {
        log::info("{}: streaming from {}", link_->source,
                  format_lsn(coordinator_->checkpointer().position()));
      }
    }
    if (const std::optional<End> end = reason_to_end()) {
      // A run that has fallen short has waited for its tables already.
      if (coordinator_->has_looked()) wind_down(end == End::kFellShort);
      return *end;
    }
    // A tick visits every table, so with many of them a long run of ticks is spaced out.
    const auto spacing = std::ssize(coordinator_->tables().all()) * kSpacingPerTable;
    ticks.spend(Clock::now(), spacing, 32 * spacing);
    std::this_thread::sleep_for(ticks.next() - Clock::now());
    const bool polls = !running || ties_.services.once || !streamer_;
    ties_.monitor->bell.wait_for(polls ? kSoon
                                       : std::max<Clock::duration>(next - Clock::now(), {}));
  }
}

std::optional<Session::End> Session::reason_to_end() {
  if (ties_.stop.stop_requested()) return End::kStopped;
  // A connection that has streamed cannot start again, so windows take a new session, and so does
  // another publication.
  const SourceMonitor& monitor = *ties_.monitor;
  const bool wants_inserts = monitor.lacks_inserts && monitor.inserts_ready && !ties_.services.once;
  if (store_->record().requests.paused || wants_inserts ||
      (streamer_ && streamer_->wants_windows())) {
    return End::kAgain;
  }
  if (!ties_.services.once && ties_.setup.streams()) return std::nullopt;
  const std::optional<bool> all_well =
      coordinator_->caught_up(goal_, continuous() && link_->acks->received().lsn >= goal_);
  if (!all_well) return std::nullopt;
  return *all_well ? End::kCaughtUp : End::kFellShort;
}

void Session::wind_down(bool flushed) {
  if (streamer_) streamer_->stop_reading();
  coordinator_->wind_down();
  const auto deadline = Clock::now() + kLongestWindDown;
  while (!flushed || !coordinator_->checkpointer().save_last()) {
    if (!flushed && Clock::now() > deadline) {
      fail(Fault::kTransient, "the destination did not take the last changes; the slot keeps them");
    }
    ties_.monitor->bell.wait_for(kSoon);
    // Asked before the tick, which takes in what the stream has posted last.
    const bool stopped = !streamer_ || !streamer_->reading();
    tick();
    flushed = flushed || (stopped && coordinator_->flushed());
  }
  streamer_.reset();
}

}  // namespace walferry
