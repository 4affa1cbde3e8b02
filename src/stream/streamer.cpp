#include "stream/streamer.h"

#include <algorithm>

#include "base/log.h"
#include "postgres/catalog/server.h"
#include "stream/catch_up.h"

namespace walferry {
namespace {

using std::chrono::milliseconds;

constexpr milliseconds kSlice{100};
// How long changes may sit in the router while more keep coming.
constexpr milliseconds kGathering{20};
constexpr milliseconds kLastWords{500};
constexpr milliseconds kBetweenSlotLooks{20};

// A window keeps a temporary file and a snapshot at the source until it has been read.
constexpr std::chrono::seconds kLongestWindow{30};
constexpr std::chrono::seconds kLongestCheckpoint{5};
constexpr std::chrono::seconds kRestFromWindows{60};

// With less, the server would drop a reader that is merely busy.
constexpr milliseconds kShortestSenderTimeout{1000};

// The server must drop a frozen reader, and must hear from a live one well before that.
Clock::duration settle_heartbeat(postgres::Connection& connection) {
  milliseconds timeout(
      connection.query("SELECT setting FROM pg_settings WHERE name = 'wal_sender_timeout'")
          .front()
          .integer(0));
  if (timeout < kShortestSenderTimeout || timeout > connection.endpoint().timeout) {
    timeout = connection.endpoint().timeout;
    connection.query(fmt::format("SET wal_sender_timeout = {}", timeout.count()));
  }
  return std::min(timeout / 4, milliseconds(2000));
}

std::optional<ChangeDecoder> decoder_for(const postgres::Connection& connection, SourceLink& link,
                                         RouteTable& routes) {
  if (connection.charset() == nullptr) return std::nullopt;
  link.decodes_text = true;
  return ChangeDecoder(*connection.charset(), routes);
}

}  // namespace

Streamer::Streamer(std::unique_ptr<postgres::Connection> connection, Start start,
                   const StreamConfig& config, Writer& writer, SpoolSpace& spool_space,
                   SourceLink& link, RouteTable& routes, Inbox& inbox)
    : connection_(std::move(connection)),
      start_(std::move(start)),
      link_(link),
      writer_(writer),
      windows_(postgres::advances_safely(connection_->server_version()) ? config.catch_up_window
                                                                        : 0),
      decoder_(decoder_for(*connection_, link, routes)),
      router_(link, routes, inbox, writer, {start_.chunk_rows, config.max_row_size},
              [this] {
                backlog_.was_held_up();
                still_working();
              }),
      reader_(*this, spool_space,
              [this](std::span<const postgres::Xid> xids) {
                return link_.pool.use([&](postgres::Connection& source) {
                  return postgres::rolled_back_among(source, xids);
                });
              }),
      new_from_(start_.checkpoint.lsn),
      confirmed_(start_.checkpoint.lsn),
      thread_([this](const std::stop_token& close) { run(close); }) {}

void Streamer::run(const std::stop_token& close) {
  try {
    heartbeat_ = settle_heartbeat(*connection_);
    try {
      catch_up();
      // PostgreSQL can fail, on every try, to decode an open transaction that has DDL in
      // savepoints.
      const bool open_transactions = !link_.monitor->decoding_failed.exchange(false);
      postgres::start_stream(*connection_, start_.slot, start_.publications,
                             continuous_ ? new_from_ : 0, open_transactions);
      streaming_ = true;
      link_.pool.use([this](postgres::Connection& source) { require_slot_unmoved(source); });
      reached(0);
      read(close);
    } catch (const Stopped&) {
      log::debug("{}: stopped within a transaction, which will be sent again", link_.source);
    }
    router_.flush();
    reading_ = false;
    link_.monitor->silent_since = Clock::time_point::max();
    link_.monitor->bell.ring();
    while (!close.stop_requested()) {
      tend();
      std::this_thread::sleep_for(milliseconds(2));
    }
    say_goodbye();
  } catch (const postgres::Refused& refused) {
    link_.monitor->decoding_failed = refused.code() == postgres::sqlstate::kInternalError;
    failure_.exchange(std::current_exception());
  } catch (...) {
    failure_.exchange(std::current_exception());
  }
  connection_.reset();
  link_.monitor->bell.ring();
}

void Streamer::catch_up() {
  window_deadline_ = Clock::now() + kLongestWindow;
  const CatchUp windows{link_.source,
                        start_.slot,
                        start_.publications,
                        windows_,
                        *connection_,
                        [this](Lsn lsn, std::string_view message) { reader_.read(lsn, message); },
                        [this](Lsn end) { return end_window(end); },
                        [this] { still_working(); }};
  bool caught_up = false;
  try {
    caught_up = windows.run();
  } catch (const Error& error) {
    if (connection_->broken() || connection_->endpoint().abort.stop_requested()) throw;
    log::info("{}: streaming the backlog, as it cannot be read in bulk: {}", link_.source,
              error.what());
    reader_.reset();
    commit_.reset();
    wait_for_slot();
  }
  new_from_ = link_.acks->received().lsn;
  // A new start has its price, so what has not helped is tried ever more rarely.
  std::atomic<int>& misses = link_.monitor->windows_given_up;
  const std::chrono::seconds rest = kRestFromWindows * (1 << std::min(misses.load(), 8));
  misses = caught_up ? 0 : misses + 1;
  backlog_.rest_until(Clock::now() + (caught_up ? std::chrono::seconds(1) : rest));
}

// A slot that is not being read can be moved by anyone, and the server then starts from there
// without a word.
void Streamer::require_slot_unmoved(postgres::Connection& connection) const {
  Checkpoint checkpoint;
  checkpoint.position.lsn = confirmed_;
  check_slot(checkpoint, start_.slot, postgres::read_slot(connection, start_.slot));
}

// The server process of a window that was broken off takes a moment to notice.
void Streamer::wait_for_slot() {
  for (const auto deadline = Clock::now() + 4 * kLastWords; Clock::now() < deadline;
       std::this_thread::sleep_for(kBetweenSlotLooks)) {
    const auto slot = postgres::read_slot(*connection_, start_.slot);
    if (!slot || !slot->active) return;
  }
}

bool Streamer::end_window(Lsn end) {
  require_slot_unmoved(*connection_);
  reader_.reset();
  reached(end);
  link_.acks->keepalive(end);
  new_from_ = link_.acks->received().lsn;
  router_.flush();
  // The next window starts where the slot is.
  link_.awaited_checkpoint = end;
  writer_.reconsider();
  link_.monitor->bell.ring();
  window_deadline_ = Clock::now() + kLongestWindow;
  // No checkpoint moves before the log is known to be the same.
  for (const auto deadline = Clock::now() + kLongestCheckpoint;
       continuous_ && confirmed_ < end && Clock::now() < deadline && !stop_reading_;) {
    tend();
    std::this_thread::sleep_for(milliseconds(2));
  }
  link_.awaited_checkpoint = 0;
  still_working();
  advance_slot();
  return reported_ >= end;
}

void Streamer::advance_slot() {
  const Lsn confirmed = confirmable();
  if (confirmed <= reported_) return;
  postgres::advance_slot(*connection_, start_.slot, confirmed, {});
  reported_ = confirmed;
}

void Streamer::watch_backlog(Clock::time_point now) {
  const std::optional<SlotStatus> slot =
      link_.monitor->status.with([](const SourceStatus& status) { return status.slot; });
  if (slot && confirmable() != 0 && !reader_.has_spooled_transactions()) {
    wants_windows_ = backlog_.wants_windows(*slot, received_).value_or(wants_windows_);
  }
  backlog_.looked(now, received_);
}

void Streamer::take(const postgres::StreamMessage& message) {
  if (!message.change.empty()) {
    pause_.took_message(message.change.size());
    backlog_.took_message(message.change.size());
    reader_.read(message.lsn, message.change);
    return;
  }
  if (!commit_) reached(message.lsn);
  link_.acks->keepalive(message.lsn);
  if (message.reply_requested) tend(true);
}

void Streamer::read(const std::stop_token& close) {
  last_heard_ = Clock::now();
  std::optional<Clock::time_point> deadline;
  while (!close.stop_requested()) {
    if (const auto message = postgres::read_stream(*connection_)) {
      take(*message);
      continue;
    }
    // This is reached after every read from the socket.
    const auto now = Clock::now();
    tend();
    if (backlog_.due(now)) watch_backlog(now);
    const bool more = connection_->wait_readable(milliseconds::zero());
    if (stop_reading_) {
      if (!deadline) deadline = now + kLastWords;
      if ((!more && !commit_) || now > *deadline) return;
    }
    if (router_.has_open_chunks() && !commit_ && (!more || now - last_flush_ > kGathering)) {
      router_.flush();
      router_.wait_for_room();
      last_flush_ = now;
    }
    pause_.pause_if_busy(more);
    if (more) {
      heard(now);
    } else {
      idle();
    }
  }
}

void Streamer::heard(Clock::time_point now) {
  last_heard_ = now;
  link_.monitor->silent_since = Clock::time_point::max();
}

void Streamer::idle() {
  if (connection_->wait_readable(kSlice, wakeup_.descriptor())) {
    heard(Clock::now());
    return;
  }
  wakeup_.clear();
  link_.monitor->silent_since = last_heard_;
  if (Clock::now() - last_heard_ > connection_->endpoint().timeout) {
    fail(Fault::kTransient, "the replication connection has been silent for {} ms",
         connection_->endpoint().timeout.count());
  }
}

void Streamer::tend(bool reply_requested) {
  if (connection_->endpoint().abort.stop_requested()) {
    fail(Fault::kTransient, "the replication connection was closed");
  }
  const auto now = Clock::now();
  if (!streaming_) {
    // The server takes the lock from a connection that stays idle.
    if (now - last_told_ < heartbeat_) return;
    connection_->query("SELECT");
    last_told_ = now;
    return;
  }
  const Lsn confirmed = confirmable();
  if (!reply_requested && confirmed == reported_ && now - last_told_ < heartbeat_) return;
  if (confirmed != reported_ || !reply_requested) {
    postgres::send_feedback(*connection_, received_, confirmed, now - last_heard_ > heartbeat_);
  }
  // A server that shuts down waits until all it sent is flushed, or, where nothing is said of
  // flushing, written. The slot does not move for that.
  if (reply_requested) {
    postgres::send_feedback(*connection_, received_, confirmed >= received_ ? confirmed : 0, false);
  }
  reported_ = confirmed;
  last_told_ = now;
}

Lsn Streamer::confirmable() const {
  return continuous_ && !link_.monitor->would_be_synchronous ? confirmed_.load() : 0;
}

// Waits for the server's answer, which shows that it has taken the last position.
void Streamer::say_goodbye() {
  tend();
  if (!streaming_) {
    wait_for_slot();
    advance_slot();
    return;
  }
  connection_->end_copy();
  const auto deadline = Clock::now() + 4 * kLastWords;
  std::string_view ignored;
  while (Clock::now() < deadline) {
    const postgres::Connection::Copy step = connection_->read_copy(ignored);
    if (step == postgres::Connection::Copy::kEnded) return;
    if (step == postgres::Connection::Copy::kNothingYet) connection_->wait_readable(kSlice);
  }
}

void Streamer::reached(Lsn lsn) {
  received_ = std::max(received_, lsn);
  if (continuous_) return;
  start_.replay_check.reached(lsn);
  continuous_ = start_.replay_check.passed();
}

void Streamer::begin(const postgres::Commit& commit) {
  reached(commit.lsn);
  commit_ = commit;
  commit_changed_tables_ = false;
  link_.acks->begin(commit);
}

// Returns whether the change is new. A commit's LSN can equal the end of the one before, so only
// those strictly below the checkpoint are not.
bool Streamer::note_change(const auto& change) {
  if (!commit_changed_tables_ && !continuous_) start_.replay_check.saw(*commit_);
  commit_changed_tables_ = true;
  if (commit_->lsn >= new_from_) return true;
  // An idle slot has passed only commits that no copy took, so this one is from another log.
  const Lsn idle_from = continuous_ ? 0 : link_.acks->received().idle_from;
  if (idle_from != 0 && commit_->lsn >= idle_from && router_.takes(*commit_, change)) {
    ReplayCheck::forked(commit_->lsn);
  }
  router_.skip();
  return false;
}

void Streamer::relation(postgres::Relation relation) {
  if (decoder_) decoder_->decode(relation);
  router_.relation(std::move(relation));
}

void Streamer::row(Lsn lsn, const postgres::RowChange& change) {
  if (note_change(change))
    router_.row(*commit_, lsn, decoder_ ? decoder_->decoded(change) : change);
}

void Streamer::truncate(Lsn lsn, const std::vector<postgres::Oid>& relations) {
  if (note_change(relations)) router_.truncate(*commit_, lsn, relations);
}

void Streamer::commit(Lsn end) {
  reached(end);
  link_.acks->commit(end, commit_changed_tables_ && commit_->lsn >= new_from_);
  commit_.reset();
}

void Streamer::still_working() {
  if (stop_reading_) throw Stopped{};
  heard(Clock::now());
  if (!streaming_ && last_heard_ > window_deadline_) {
    fail(Fault::kTransient, "a window has taken more than {} s", kLongestWindow.count());
  }
  tend();
}

}  // namespace walferry
