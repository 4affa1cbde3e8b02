#pragma once

#include <future>
#include <memory>
#include <variant>
#include <vector>

#include "destination/destination.h"
#include "load/carried_rows.h"
#include "load/table_load.h"
#include "load/vanished_rows.h"
#include "sync/source_control.h"

// All the I/O that a table can ask for, as plain data.
namespace walferry::action {

struct Open {
  TableRef table;
};

// Also finds the newest version that the table holds.
struct Create {
  std::shared_ptr<const DesiredTable> desired;
  TableSpec spec;
  Version floor;
  // Of the source's log, after the table's last write.
  Lsn position = 0;
  // What the table had by then. It counts as a version, though its rows may be gone.
  Version old_floor;
  // The table has never been copied, and so takes the typing of those that it is unified with.
  bool first = false;
  // See FanIn::withdraw.
  std::vector<Column> withdrawn;
  // What it was last copied to, under any name. Its id is empty if there is none.
  TableRef former;
};

struct Alter {
  TableSpec from;
  TableRef to;
};

// An Alter to the same spec, during which rows flow on.
struct Inspect {
  TableRef table;
};

struct Expose {
  TargetPtr target;
  Version floor;
};

struct JoinViews {
  TargetPtr target;
  std::vector<ViewMembership> views;
};

// Ends at once. The attempt reports for itself.
struct Copy {
  std::shared_ptr<TableLoad> attempt;
};

struct Carry {
  std::shared_ptr<TableChannel> channel;
  TargetPtr target;
  CarriedRows rows;
};

// See KeptRecord::stashes.
struct Stash {
  TableRef member;
  TableSpec stash;
};

struct DropStash {
  TableSpec stash;
};

struct DeleteVanished {
  std::shared_ptr<TableChannel> channel;
  TargetPtr target;
  VanishedRows rows;
};

struct DeleteCancelled {
  std::shared_ptr<TableChannel> channel;
  TargetPtr target;
  Version floor;
  Version horizon;
};

struct SumRows {
  postgres::CopyRequest request;
  // For a table whose inserts are streamed, which is then read from one snapshot.
  std::shared_ptr<TableChannel> inserts;
};

struct Sweep {
  TargetPtr target;
  Version floor;
};

struct Purge {
  TargetPtr target;
  Version horizon;
  std::chrono::seconds age;
};

struct Trim {
  TargetPtr target;
  Version from;
  Version below;
};

struct SealVersions {
  TargetPtr target;
  Seal seal;
  SealProgress progress;
  // Of `seal.below`.
  Moment time = 0;
};

struct Announce {
  Announcement announcement;
};

struct Expire {
  TargetPtr target;
  std::uint64_t sealed = 0;
  Moment kept_from = 0;
};

struct LeaveUnion {
  TableName unified;
  std::string record_source;
};

}  // namespace walferry::action

namespace walferry {

using Action = std::variant<action::Open, action::Create, action::Alter, action::Inspect,
                            action::Expose, action::JoinViews, action::Copy, action::DeleteVanished,
                            action::DeleteCancelled, action::SumRows, action::Sweep, action::Purge,
                            action::Trim, action::Carry, action::SealVersions, action::Announce,
                            action::Expire, action::LeaveUnion, action::Stash, action::DropStash>;

template <typename... Kinds>
[[nodiscard]] bool is_one_of(const Action& action) {
  return (std::holds_alternative<Kinds>(action) || ...);
}

// Each action fills in its own part. One that fails gives an Error instead.
struct Outcome {
  TargetPtr target;
  // As in Created and Opened.
  bool empty = false;
  bool replaces = false;
  bool half_exposed = false;
  bool intact = false;
  Version newest;
  // Carry, DeleteVanished or DeleteCancelled has to be done again.
  bool interrupted = false;
  std::uint64_t vanished = 0;
  // Set while a seal is not done.
  std::optional<SealProgress> progress;
  Checksum checksum = 0;
  std::shared_ptr<const InsertSum::Reading> reading;
  Clock::duration took{};
};

struct Job {
  Action action;
  // Jobs with the same one run in turn.
  std::string series;
  std::promise<Outcome> outcome;
};

// Hands the jobs to the executor, and rings the monitor's bell after each. All the Open actions
// share one request.
void start_jobs(std::vector<Job> jobs, const LoadTools& tools,
                const std::shared_ptr<SourceControl>& source,
                const std::shared_ptr<SourceMonitor>& monitor);

}  // namespace walferry
