#pragma once

#include <atomic>
#include <chrono>
#include <cstddef>
#include <exception>
#include <memory>
#include <optional>
#include <string>
#include <thread>
#include <utility>

#include "base/spool.h"
#include "base/timing.h"
#include "base/wakeup.h"
#include "postgres/replication/pgoutput.h"
#include "recovery/lineage.h"
#include "stream/change_decoder.h"
#include "stream/router.h"
#include "stream/window_policy.h"

namespace walferry {

// The server sends each message on its own, and waking a reader for each costs it more than
// decoding does. So when many come, they are left to pile up first.
class ReadPause {
 public:
  void took_message(std::size_t bytes) {
    ++messages_;
    bytes_in_read_ += bytes;
  }

  // After each read from the socket. `more` says whether the next has data already.
  void pause_if_busy(bool more) {
    if (std::exchange(bytes_in_read_, 0) >= kTrickleBytes && more) return;
    if (messages_ >= kBusyMessages) {
      std::this_thread::sleep_for(kPause);
    } else if (Clock::now() - counted_since_ <= 2 * kPause) {
      return;
    }
    messages_ = 0;
    counted_since_ = Clock::now();
  }

 private:
  static constexpr std::chrono::milliseconds kPause{20};
  static constexpr std::size_t kBusyMessages = 200;
  // A read that brings less has kept pace with the server, message by message.
  static constexpr std::size_t kTrickleBytes = 2048;

  std::size_t messages_ = 0;
  std::size_t bytes_in_read_ = 0;
  Clock::time_point counted_since_;
};

// The thread that reads a source's replication connection, and keeps it alive while the
// destination is slow. The connection holds the lock that makes this process the active one, and
// closes when the thread ends.
class Streamer final : private postgres::ChangeSink {
 public:
  struct Start {
    std::string slot;
    std::vector<std::string> publications;
    Position checkpoint;
    ReplayCheck replay_check;
    std::size_t chunk_rows = 0;
  };

  Streamer(std::unique_ptr<postgres::Connection> connection, Start start,
           const StreamConfig& config, Writer& writer, SpoolSpace& spool_space, SourceLink& link,
           RouteTable& routes, Inbox& inbox);
  // Tells the server the last confirmed position, unless the connection is aborted.
  ~Streamer() override { stop_reading(); }

  // The slot may move here.
  void confirm(Lsn position) {
    if (confirmed_.exchange(position) != position) wakeup_.ring();
  }
  // Takes what has arrived, hands it to the writer, and reads no more.
  void stop_reading() {
    stop_reading_ = true;
    wakeup_.ring();
  }
  [[nodiscard]] bool reading() const { return reading_; }
  // Whether the stream has proved to continue from the checkpoint.
  [[nodiscard]] bool continuous() const { return continuous_; }
  // Whether it has fallen so far behind that a new start, which reads in windows, is quicker.
  [[nodiscard]] bool wants_windows() const { return wants_windows_; }
  // Throws what ended the thread, if anything has.
  void check() const {
    if (const std::exception_ptr failure = failure_.get()) std::rethrow_exception(failure);
  }

 private:
  struct Stopped {};

  void run(const std::stop_token& close);
  void catch_up();
  [[nodiscard]] bool end_window(Lsn end);
  void require_slot_unmoved(postgres::Connection& connection) const;
  void wait_for_slot();
  void advance_slot();
  void read(const std::stop_token& close);
  void take(const postgres::StreamMessage& message);
  void watch_backlog(Clock::time_point now);
  void heard(Clock::time_point now);
  void idle();
  void tend(bool reply_requested = false);
  [[nodiscard]] Lsn confirmable() const;
  void say_goodbye();

  void begin(const postgres::Commit& commit) override;
  void relation(postgres::Relation relation) override;
  void row(Lsn lsn, const postgres::RowChange& change) override;
  void truncate(Lsn lsn, const std::vector<postgres::Oid>& relations) override;
  void commit(Lsn end) override;
  void still_working() override;
  [[nodiscard]] bool note_change(const auto& change);
  void reached(Lsn lsn);

  std::unique_ptr<postgres::Connection> connection_;
  Start start_;
  SourceLink& link_;
  Writer& writer_;
  const WindowPolicy windows_;
  BacklogWatch backlog_{windows_};
  ReadPause pause_;
  // None if the database's text needs no decoding.
  std::optional<ChangeDecoder> decoder_;
  Router router_;
  postgres::PgoutputReader reader_;

  std::optional<postgres::Commit> commit_;
  bool commit_changed_tables_ = false;
  bool streaming_ = false;
  // Commits below this have been taken before.
  Lsn new_from_;
  Lsn received_ = 0;
  Lsn reported_ = 0;
  Clock::duration heartbeat_{};
  Clock::time_point last_heard_;
  Clock::time_point last_told_;
  Clock::time_point last_flush_;
  Clock::time_point window_deadline_;

  std::atomic<Lsn> confirmed_;
  std::atomic<bool> stop_reading_{false};
  std::atomic<bool> reading_{true};
  std::atomic<bool> continuous_{false};
  std::atomic<bool> wants_windows_{false};
  Wakeup wakeup_;
  Guarded<std::exception_ptr> failure_;
  std::jthread thread_;
};

}  // namespace walferry
