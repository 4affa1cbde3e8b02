#pragma once

#include "base/thread_pool.h"
#include "config/config.h"
#include "destination/destination.h"
#include "load/spare_batches.h"
#include "state/state_store.h"
#include "write/writer.h"
#include "base/spool.h"

namespace walferry {

[[nodiscard]] std::string spool_directory(const StreamConfig& stream);

// What all of a process's sources share.
struct Services {
  Services(const Config& config, Destination& target, bool catch_up_and_end);

  const LoadConfig load;
  const StreamConfig stream;
  const bool once;
  Destination& destination;
  DestinationHealth health;
  SpoolSpace spool_space;
  StateWriter state_writer;
  // Checkpoints are worth a moment's wait for one another.
  std::atomic<bool> several_sources{false};

  // By target id.
  Guarded<std::map<std::string, std::shared_ptr<OverlayRoom>>> overlay_rooms;

  SpareBatches spare_batches;

  // Last, so that their threads end first.
  Writer writer;
  ThreadPool loaders;
  // For slow clean-ups in the destination that nothing waits for.
  ThreadPool chores{1};
};

}  // namespace walferry
