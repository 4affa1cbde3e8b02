#pragma once

#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "pipeline/leaf_poll.h"
#include "pipeline/load_driver.h"
#include "state/record.h"
#include "pipeline/turn.h"
#include "pipeline/upkeep.h"
#include "plan/desired_table.h"

namespace walferry {

// The life of one copy of one source table.
//
//   stale --begin_load--> loading --copied, caught up--> flowing --plain DDL, TRUNCATE--> flowing
//     ^                      |                              |
//     +---- unexplained change, lasting failure, resync ----+
//
// Decisions only change the state in memory, and `advance` then does what the state says is left
// to do. The session stores a changed state no later than its next checkpoint, so after a crash
// either the decision is there or the changes that led to it come again.
class Replica {
 public:
  Replica(Context& context, TableRecord state);
  ~Replica();
  Replica(const Replica&) = delete;
  Replica& operator=(const Replica&) = delete;

  // `position` is above every change that the catalog showed. `obstacle` is why the table is not
  // published yet, if it is not.
  void want(const DesiredTable& desired, Lsn position, const std::string& obstacle);
  // The table is gone or no longer selected. Its changes below `position` still arrive.
  void retire(const std::string& reason, Lsn position);
  // It cannot be copied as things are.
  void refuse(const std::string& reason);
  // Changes flow on until the load begins, where they can.
  void reload(const std::string& reason);
  // A reload before which nothing more is written.
  void invalidate(const std::string& reason);
  // Only right after a look at the catalog. Where a reload is due, the stream waits for its route.
  void answer(SchemaMismatch doubt);
  void truncate(Version version);
  // Only right after a look at the catalog.
  void forget_layouts(Lsn checkpoint);
  // Whether the destination table is still there; if not, it is loaded again. If so, `advance`
  // goes on to look at its columns and views.
  bool check_target();

  void advance(Turn& turn);

  [[nodiscard]] const TableRecord& state() const { return state_; }
  [[nodiscard]] bool dirty() const { return dirty_; }
  void saved() { dirty_ = false; }
  [[nodiscard]] const TableChannel* channel() const { return channel_.get(); }
  [[nodiscard]] bool copying() const { return load_ && load_->copying(); }
  // Readers wait for no load.
  [[nodiscard]] bool complete() const;
  // Nothing is left to do but stream.
  [[nodiscard]] bool settled() const;
  [[nodiscard]] std::optional<Trouble> trouble() const;

 private:
  void go_stale(const std::string& reason);
  void answer_waiting_doubt(Turn& turn);
  void step(Turn& turn);
  void maintain(Turn& turn);
  [[nodiscard]] bool needs_older_rows() const;
  [[nodiscard]] bool polls() const;
  void watch_channel(Turn& turn);
  [[nodiscard]] bool holds_up_others(const Trouble& trouble, const Turn& turn) const;
  void begin_load(Turn& turn);
  void settle_epoch(const Target& target, Lsn position);
  [[nodiscard]] LoadState new_load(Turn& turn, std::vector<postgres::Oid> leaves);
  void drive_load(Turn& turn);
  void note_checksum();
  [[nodiscard]] bool attach();
  [[nodiscard]] bool exposure_due() const;
  void expose();
  void join_views();
  void inspect(Turn& turn);
  [[nodiscard]] bool has_stored(Turn& turn, Lsn position);

  void make_channel();
  void use_target(TargetPtr target);
  void route();
  void drop_channel();
  void note_failure(const Error& error, Turn& turn);
  // Not the channel's, which the monitor reads for itself.
  [[nodiscard]] std::optional<Trouble> own_trouble() const;
  void show();
  [[nodiscard]] std::string label() const;

  Context& context_;
  TableRecord state_;
  bool dirty_;
  // The DDL that the state asks for may have been sent, here or by an earlier session.
  bool ddl_unanswered_;
  std::shared_ptr<TableMonitor> monitor_;
  std::optional<DesiredTable> desired_;
  // Why it is not wanted, or not published.
  std::string obstacle_;
  std::optional<Lsn> retire_at_;
  bool apply_truncate_;

  std::shared_ptr<TableChannel> channel_;
  TargetPtr target_;
  std::unique_ptr<LoadDriver> load_;
  // Readers keep the old rows until the stream has brought what the copy missed, up to here.
  std::optional<Lsn> copied_at_;
  std::vector<ViewMembership> joined_;
  bool inspection_due_ = false;
  // A sweep that is under way began before a column went.
  bool sweep_outdated_ = false;
  Upkeep upkeep_;
  LeafPoll poll_;
  // An earlier session may have written some of the load's rows.
  bool resumes_load_;
  // With the time since which it waits.
  std::optional<std::pair<SchemaMismatch, Clock::time_point>> doubt_;
  std::optional<Trouble> failure_;
  std::optional<Clock::time_point> destination_answered_at_;
  Backoff backoff_{std::chrono::seconds(5)};
};

}  // namespace walferry
