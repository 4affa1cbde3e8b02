#include "pipeline/session.h"

#include <algorithm>
#include <thread>

#include "base/lease_check.h"
#include "base/log.h"
#include "recovery/resumption.h"
#include "plan/source_endpoint.h"
#include "state/state_format.h"
#include "postgres/catalog/slot_owner.h"

namespace walferry {
namespace {

using std::chrono::milliseconds;
using std::chrono::seconds;
using Purpose = postgres::Connection::Purpose;

constexpr milliseconds kSoon{10};
constexpr milliseconds kIdle{250};
// A load's progress is stored no more often than this.
constexpr milliseconds kBetweenSaves{250};
// With --once, how long a table may be refused before that is the result.
constexpr seconds kOncePatience{3};
constexpr seconds kLongestWindDown{25};
constexpr const char* kLockLost = "lost the connection that makes this the active process";

postgres::Endpoint endpoint_of(const Session::Ties& ties) {
  return source_endpoint(ties.setup, ties.services.stream.timeout, ties.abort.get_token());
}

// On multiples of the interval, so that all sources' checkpoints can share a write.
Clock::time_point next_multiple(Clock::duration interval) {
  return Clock::time_point(((Clock::now().time_since_epoch() / interval) + 1) * interval);
}

}  // namespace

Session::Session(Ties ties, postgres::ConnectionPair open)
    : ties_(std::move(ties)),
      slot_(ties_.setup.slot()),
      link_(std::make_shared<SourceLink>(ties_.setup.source.name, endpoint_of(ties_), ties_.monitor)),
      source_(postgres::Connection::reuse(std::move(open.queries), endpoint_of(ties_),
                                          Purpose::kQueries)),
      holder_(postgres::Connection::reuse(
          std::move(open.replication), endpoint_of(ties_),
          ties_.setup.streams() ? Purpose::kReplication : Purpose::kQueries)),
      context_{ties_.services, ties_.setup, link_, routes_, *source_, [this] { save(false); }} {}

Session::~Session() {
  ties_.abort.request_stop();
  ties_.monitor->requests.with([this](ControlRequest& requests) { requests.add_earlier(unstored_orders_); });
  if (streamer_ && streamer_->continuous()) ties_.last_seen = link_->acks->newest_commit();
  streamer_.reset();
}

Session::End Session::run() {
  if (!become_active()) return End::kStopped;
  store_.emplace(ties_.services.state_writer, ties_.setup.slot(), ties_.setup.owner());
  stored_requests_ = store_->record().requests;
  if (!wait_while_paused()) return End::kStopped;
  start();
  try {
    return follow();
  } catch (const Gap& gap) {
    record_gap(ties_.setup, *store_, gap);
    if (ties_.setup.source.on_gap == OnGap::kStop) throw;
    fail(Fault::kTransient, "{}", gap.what());
  }
}

bool Session::become_active() {
  holder_pid_ = holder_.with([](postgres::Connection& holder) {
    return static_cast<int>(holder.query("SELECT pg_backend_pid()").front().integer(0));
  });
  const auto try_lock = [&](postgres::Connection& holder) {
    return postgres::try_lock(holder, slot_);
  };
  const auto began = Clock::now();
  bool told = false;
  while (!holder_.with(try_lock)) {
    // The lock of a process that has just ended lingers for a moment.
    const auto waited = Clock::now() - began;
    if (waited > seconds(5) && (ties_.services.once || !ties_.setup.streams())) {
      fail(Fault::kConfig, "another walferry is replicating this source; stop it first");
    }
    if (waited > milliseconds(500) && !std::exchange(told, true)) {
      postgres::require_no_other_owner(*source_, slot_, ties_.setup.owner());
      ties_.monitor->set_state(SourceState::kStandby);
      // The active one will see later commits, or another history.
      ties_.last_seen.reset();
      ties_.monitor->status.with([](SourceStatus& status) { status.mending = false; });
      log::info("{}: another walferry is active; standing by", link_->source);
    }
    // By now the lock cannot be one that this process has left behind.
    if (waited > ties_.services.stream.timeout + seconds(5) &&
        ties_.monitor->requests.exchange({}) != ControlRequest{}) {
      log::warn("{}: a pause, resume or resync was not carried out; ask the active walferry",
                link_->source);
    }
    if (ties_.stop.stop_requested()) return false;
    ties_.monitor->bell.wait_for(told ? kIdle : 5 * kSoon);
  }
  holder_.with([this](postgres::Connection& holder) {
    postgres::require_no_other_owner(holder, slot_, ties_.setup.owner());
    postgres::lock_as_owner(holder, slot_, ties_.setup.owner());
  });
  return true;
}

bool Session::holds_lock() {
  return postgres::holds_lock(*source_, holder_pid_, slot_);
}

void Session::require_lock() {
  if (holds_lock()) return;
  ties_.abort.request_stop();
  if (streamer_) streamer_->check();
  throw Error(Fault::kTransient, kLockLost);
}

bool Session::wait_while_paused() {
  for (bool told = false;; ties_.monitor->bell.wait_for(seconds(1))) {
    take_orders();
    const Requests& requests = store_->record().requests;
    if (requests_changed()) store_->write({encode_state(slot_, requests)});
    requests_stored();
    if (!requests.paused) return true;
    if (ties_.services.once) fail(Fault::kConfig, "it is paused; run `walferry resume`");
    if (!std::exchange(told, true)) {
      ties_.monitor->set_state(SourceState::kPaused);
      log::warn("{}: paused; its slot retains WAL until `walferry resume`", link_->source);
    }
    if (ties_.stop.stop_requested()) return false;
    // Fails if the lock has gone with its connection.
    holder_.with([](postgres::Connection& holder) { holder.query("SELECT"); });
  }
}

// Logging in need not wait for the slot and the tables. One at a time leaves the processors to
// those.
void Session::connect_loaders() {
  ThreadPool& loaders = ties_.services.loaders;
  loaders.submit([link = link_, count = loaders.size()] { link->pool.try_to_open(count); },
                 ties_.monitor.get());
}

void Session::start() {
  SourceRecord& record = store_->record();
  const bool first_load = record.tables.empty() && ties_.setup.source.mode != Mode::kStreamOnly;
  if (first_load && !ties_.services.several_sources) connect_loaders();
  Resumption resumption;
  if (ties_.setup.streams()) {
    resumption = resume(ties_.setup, *source_, holder_, *store_, ties_.services.destination,
                        ties_.last_seen, [this] {
                          if (ties_.stop.stop_requested()) ties_.abort.request_stop();
                        });
  } else {
    // Each run takes a new copy, and the server need not be the one it was.
    for (auto& [key, replica] : record.tables) {
      replica.go_stale();
      replica.versions_unknown = true;
    }
  }
  if (resumption.afresh) ties_.last_seen.reset();
  const Checkpoint checkpoint = record.checkpoint.value_or(Checkpoint{});
  link_->acks->reset(checkpoint.position);
  link_->read_horizon = checkpoint.read_horizon;
  context_.mending = checkpoint.mending;
  context_.standby = checkpoint.server && checkpoint.server->standby;
  ties_.monitor->acks.exchange(link_->acks);
  if (ties_.services.once && ties_.setup.streams()) goal_ = postgres::durable_position(*source_);

  replicas_.emplace(context_, std::move(record.tables), std::move(record.exclusions),
                    checkpoint.publication_oid);
  work_a_turn(true);
  if (!ties_.setup.streams()) return;
  // A table that is not to be loaded needs its route before the first change goes by.
  if (ties_.setup.source.mode == Mode::kStreamOnly && replicas_->awaits_destination()) {
    fail(Fault::kTransient, "the destination is not ready for the tables");
  }
  context_.streaming = true;
  ties_.monitor->would_be_synchronous = postgres::would_be_synchronous(*source_);
  streamer_ = std::make_unique<Streamer>(
      holder_.release(),
      Streamer::Start{slot_, ties_.setup.publication(), checkpoint.position,
                      ReplayCheck(checkpoint.position, resumption.slot_position, ties_.last_seen,
                                  checkpoint.unproven),
                      ties_.setup.destination.batch_rows},
      ties_.services, *link_, routes_, inbox_);
}

Session::End Session::follow() {
  while (true) {
    if (!running_ && (!streamer_ || streamer_->continuous())) {
      running_ = true;
      ties_.monitor->set_state(SourceState::kRunning);
      if (streamer_) {
        log::info("{}: streaming from {}", link_->source,
                  format_lsn(store_->record().checkpoint->position.lsn));
      }
    }
    work_a_turn(true);
    std::optional<End> end;
    if (ties_.services.once || !streamer_) end = end_of_once();
    // A connection that has streamed cannot start again, so windows take a new session.
    if (!end && streamer_ && streamer_->wants_windows()) end = End::kAgain;
    if (store_->record().requests.paused) end = End::kAgain;
    if (ties_.stop.stop_requested()) end = End::kStopped;
    if (end) {
      wind_down();
      return *end;
    }
    const auto until = std::min(next_look_, next_checkpoint_) - Clock::now();
    ties_.monitor->bell.wait_for(
        again_soon_ || !running_ ? kSoon : std::clamp<Clock::duration>(until, kSoon, kIdle));
  }
}

void Session::work_a_turn(bool may_load) {
  if (streamer_) streamer_->check();
  take_news();
  take_orders();
  Turn turn;
  turn.load_slots = may_load ? ties_.services.load.tables_at_once : 0;
  if (const auto& checkpoint = store_->record().checkpoint)
    turn.checkpoint = checkpoint->position.lsn;
  turn.looked_at = looked_at_;
  {
    // Another source whose DDL was joined with ours gets this error too, so it must not be a Gap.
    const LeaseCheck fence([this] {
      if (!holds_lock()) throw Error(Fault::kTransient, kLockLost);
    });
    replicas_->advance(turn);
  }
  context_.mending = context_.mending && !replicas_->complete();
  ties_.monitor->status.with([this](SourceStatus& status) { status.mending = context_.mending; });
  again_soon_ = turn.again_soon;
  if (turn.wants_look) {
    next_look_ = {};
    ties_.monitor->bell.ring();
  }
  save_if_due();
  link_->pool.close_idle();
}

void Session::take_orders() {
  Requests& requests = store_->record().requests;
  ControlRequest requests = ties_.monitor->requests.exchange({});
  requests.paused = requests.pause.value_or(requests.paused);
  requests.resync_all = requests.resync_all || requests.resync_all;
  requests.resync_tables.insert(requests.resync_tables.begin(), requests.resync_tables.end());
  requests.add_earlier(unstored_orders_);
  unstored_orders_ = std::move(requests);
  if (!replicas_ || (!requests.resync_all && requests.resync_tables.empty())) return;
  replicas_->for_each([&](Replica& replica) {
    if (requests.resync_all || requests.resync_tables.contains(replica.state().source_table)) {
      replica.reload("that was asked for");
    }
  });
  requests.resync_all = false;
  requests.resync_tables.clear();
}

// An order that leads back to what was stored counts too, as a write that failed may yet land.
bool Session::requests_changed() {
  return store_->record().requests != stored_requests_ || unstored_orders_ != ControlRequest{};
}

void Session::requests_stored() {
  stored_requests_ = store_->record().requests;
  unstored_orders_ = {};
}

void Session::take_news() {
  for (const Truncation& truncation : inbox_.truncations.exchange({})) {
    if (Replica* replica = replicas_->with_channel(*truncation.channel))
      replica->truncate(truncation.version);
    link_->acks->release(truncation.hold);
  }
  std::vector<SchemaMismatch> doubts = inbox_.doubts.exchange({});
  // The transaction's DDL shows only once it is visible. Not waiting longer costs a reload at most.
  const auto deadline = Clock::now() + seconds(1);
  while (!doubts.empty() && !postgres::are_visible(*source_, {&doubts[0].xid, 1}) &&
         Clock::now() < deadline) {
    std::this_thread::sleep_for(milliseconds(2));
  }
  const auto began = Clock::now();
  if (!doubts.empty() || began >= next_look_ || replicas_->retry_due(began)) {
    const auto& checkpoint = store_->record().checkpoint;
    replicas_->look_at_catalog(checkpoint ? checkpoint->position.lsn : 0);
    looked_at_ = began;
    next_look_ = Clock::now() + ties_.services.stream.catalog_interval;
  }
  for (SchemaMismatch& doubt : doubts) {
    if (Replica* replica = replicas_->with_channel(*doubt.channel)) {
      replica->answer(std::move(doubt));
    } else {
      doubt.answered.set_value();
    }
  }
}

void Session::save_if_due() {
  const auto now = Clock::now();
  const Lsn awaited = link_->awaited_checkpoint;
  again_soon_ = again_soon_ || awaited != 0;
  const bool checkpoint_due =
      now >= next_checkpoint_ || (awaited != 0 && link_->acks->stored().lsn >= awaited &&
                                  store_->record().checkpoint->position.lsn < awaited);
  const bool changed = replicas_->dirty() || requests_changed();
  if (now < save_backoff_.next() || !(checkpoint_due || save_backoff_.failing() ||
                                      (changed && now - last_save_ >= kBetweenSaves))) {
    return;
  }
  try {
    save(checkpoint_due && !changed && ties_.services.several_sources);
    if (save_backoff_.failing()) {
      ties_.monitor->set_state(running_ ? SourceState::kRunning : SourceState::kConnecting);
      log::info("{}: storing progress again", link_->source);
    }
    save_backoff_.succeeded();
  } catch (const Error& error) {
    if (source_->broken() || ties_.abort.stop_requested()) throw;
    const std::string message = fmt::format("cannot store progress: {}", error.what());
    ties_.monitor->set_state(SourceState::kFailing, message);
    if (!save_backoff_.failing()) {
      log::error("{}: {}; trying again", link_->source, message);
      saves_failing_since_ = now;
    }
    save_backoff_.failed(Clock::now());
  }
  if (checkpoint_due) next_checkpoint_ = next_multiple(ties_.services.stream.checkpoint_interval);
}

void Session::save(bool linger) {
  SourceRecord& record = store_->record();
  // The position is taken first and written last: the states then cover all that it passes over.
  std::optional<Checkpoint> checkpoint = record.checkpoint;
  if (checkpoint && ties_.setup.streams()) {
    if (streamer_ && streamer_->continuous()) {
      checkpoint->position = link_->acks->stored();
      checkpoint->unproven.reset();
    }
    checkpoint->read_horizon = link_->read_horizon;
    checkpoint->mending = context_.mending;
  }
  std::vector<StateEntry> entries = replicas_->changed_entries();
  if (requests_changed()) entries.push_back(encode_state(slot_, record.requests));
  const bool first_of_term = last_save_ == Clock::time_point{};
  if (checkpoint && (checkpoint != record.checkpoint || first_of_term)) {
    entries.push_back(encode_state(slot_, *checkpoint));
  }
  require_lock();
  store_->write(std::move(entries), linger);
  replicas_->saved();
  requests_stored();
  record.checkpoint = checkpoint;
  last_save_ = Clock::now();
  if (!checkpoint) return;
  ties_.monitor->status.with(
      [&](SourceStatus& status) { status.checkpoint = checkpoint->position.lsn; });
  if (streamer_) streamer_->confirm(checkpoint->position.lsn);
}

std::optional<Session::End> Session::end_of_once() {
  const auto now = Clock::now();
  const auto timeout = ties_.services.stream.timeout;
  if (save_backoff_.failing() && now - saves_failing_since_ > timeout) return End::kFellShort;
  const bool received =
      !streamer_ || (streamer_->continuous() && link_->acks->received().lsn >= goal_);
  const auto verdict = [&]() -> std::optional<End> {
    bool settled = true;
    bool stored = true;
    bool fell_short = !replicas_->refusals().empty();
    replicas_->for_each([&](const Replica& replica) {
      const std::optional<Trouble> trouble = replica.trouble();
      if (trouble &&
          now - trouble->since > (trouble->fault == Fault::kTransient ? timeout : kOncePatience)) {
        fell_short = true;
        return;
      }
      settled = settled && replica.settled();
      stored = stored &&
               (replica.channel() == nullptr || link_->acks->stored_for(replica.channel()) >= goal_);
    });
    if (link_->hurry.exchange(received && settled) != (received && settled)) {
      ties_.services.writer.reconsider();
    }
    if (!received || !settled || !stored) return std::nullopt;
    return fell_short ? End::kFellShort : End::kCaughtUp;
  };
  again_soon_ = true;
  if (!verdict()) return std::nullopt;
  next_look_ = {};
  take_news();
  return verdict();
}

// A table whose rows are refused is not waited for. The slot keeps them for the next start.
bool Session::flushed() const {
  bool all = !streamer_ || !streamer_->reading();
  replicas_->for_each([&](const Replica& replica) {
    const TableChannel* channel = replica.channel();
    if (channel == nullptr) return;
    const std::optional<Trouble> trouble = replica.trouble();
    const bool refused = trouble && trouble->fault != Fault::kTransient;
    const bool ddl_left = replica.state().unexposed && !replica.state().load;
    all = all && (refused || (channel->buffered_bytes == 0 && !ddl_left));
  });
  return all;
}

void Session::wind_down() {
  if (streamer_) streamer_->stop_reading();
  link_->hurry = true;
  ties_.services.writer.reconsider();
  const auto deadline = Clock::now() + kLongestWindDown;
  // The second look is for what the stream posted just before it stopped.
  for (int looks = 0; looks < 2; looks = flushed() ? looks + 1 : 0) {
    if (Clock::now() > deadline) {
      fail(Fault::kTransient, "the destination did not take the last changes; the slot keeps them");
    }
    if (looks == 0) ties_.monitor->bell.wait_for(kSoon);
    work_a_turn(false);
  }
  save(false);
  streamer_.reset();
}

}  // namespace walferry
