#pragma once

#include <atomic>
#include <exception>
#include <memory>
#include <optional>
#include <string>
#include <thread>

#include "base/spool.h"
#include "base/wakeup.h"
#include "postgres/replication/pgoutput.h"
#include "postgres/replication/protocol.h"
#include "recovery/replay_check.h"
#include "stream/backlog_watch.h"
#include "stream/change_decoder.h"
#include "stream/read_pause.h"
#include "stream/router.h"
#include "stream/window_policy.h"

namespace walferry {

// The thread that reads a source's replication connection, and keeps it alive while the
// destination is slow. The connection holds the lock that makes this process the active one, and
// closes when the thread ends.
class Streamer final : private postgres::ChangeSink {
 public:
  struct Start {
    std::string slot;
    std::string publication;
    Position checkpoint;
    ReplayCheck replay_check;
    std::size_t chunk_rows = 0;
  };

  Streamer(std::unique_ptr<postgres::Connection> connection, Start start,
           const StreamConfig& config, Writer& writer, SpoolSpace& spool_space, SourceLink& link,
           RouteTable& routes, Inbox& inbox);
  // Tells the server the last confirmed position, unless the connection is aborted.
  ~Streamer() override;

  // The slot may move here.
  void confirm(Lsn position);
  // Takes what has arrived, hands it to the writer, and reads no more.
  void stop_reading();
  [[nodiscard]] bool reading() const { return reading_; }
  // Whether the stream has proved to continue from the checkpoint.
  [[nodiscard]] bool continuous() const { return continuous_; }
  // Whether it has fallen so far behind that a new start, which reads in windows, is quicker.
  [[nodiscard]] bool wants_windows() const { return wants_windows_; }
  // Throws what ended the thread, if anything has.
  void check() const;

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
  [[nodiscard]] bool note_change();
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
