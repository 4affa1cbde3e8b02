#pragma once

#include <algorithm>
#include <atomic>
#include <future>
#include <optional>

#include "state/state_store.h"
#include "sync/request_keeper.h"
#include "sync/table_set.h"

namespace walferry {

// Stores a session's changed records and its checkpoint, one save at a time, on the control lane.
class Checkpointer {
 public:
  struct Ties {
    Context& context;
    StateStore& store;
    TableSet& tables;
    RequestKeeper& requests;
    SourceControl& source;
    Executor& executor;
    // Then checkpoints are worth a moment's wait for one another.
    const std::atomic<bool>& several_sources;
  };

  explicit Checkpointer(const Ties& ties) : ties_(ties) {}

  // Takes the outcome of the last save. Throws if the lease is lost. `state` is what the source
  // shows once saves no longer fail.
  void collect(SourceState state);
  // The position moves only while the stream is `continuous`: proved to go on from the checkpoint.
  void save_if_due(Tick& tick, bool continuous, const postgres::Catalog* catalog);
  // Whether a save has succeeded that began after the first call. Throws if one has failed.
  [[nodiscard]] bool save_last();

  // Every commit below this is stored, and so is the position itself.
  [[nodiscard]] Lsn position() const;
  // How far the slot may move: there or, while the source is idle, further. See idle_position.
  [[nodiscard]] Lsn confirmable() const { return std::max(position(), idle_position_); }
  [[nodiscard]] const std::optional<Trouble>& trouble() const { return trouble_; }

 private:
  // Returns whether the slot can do without `next` being stored.
  [[nodiscard]] bool pass_idly(const Tick& tick, Checkpoint next, const postgres::Catalog* catalog);
  void start(std::optional<Checkpoint> checkpoint, bool linger);

  const Ties ties_;
  // It gives the destination's error, and throws the source's.
  std::future<std::optional<Error>> running_;
  std::optional<Checkpoint> saving_;
  Lsn idle_position_ = 0;
  std::uint64_t begun_ = 0;
  std::uint64_t succeeded_ = 0;
  std::optional<std::uint64_t> last_;
  Clock::time_point last_save_;
  Clock::time_point next_checkpoint_;
  Backoff backoff_{std::chrono::seconds(1)};
  std::optional<Trouble> trouble_;
};

}  // namespace walferry
