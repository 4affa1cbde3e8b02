#pragma once

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <exception>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "destination/destination.h"
#include "state/record.h"

namespace walferry {

// Lets sources that store their state at about the same time share one write. Thread-safe.
class StateWriter {
 public:
  explicit StateWriter(StateStorage& destination) : destination_(destination) {}

  [[nodiscard]] StateStorage& destination() const { return destination_; }
  // Durable on return. With `linger`, waits a moment for others to join.
  void write(std::vector<StateEntry> entries, bool linger);

 private:
  struct Group {
    std::vector<StateEntry> entries;
    bool finished = false;
    std::exception_ptr failure;
  };

  StateStorage& destination_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::shared_ptr<Group> gathering_;
  bool writing_ = false;
};

// One source's state, for one term of being the process that keeps it. What this term writes
// outranks what an earlier one did, even if that arrives later.
class StateStore {
 public:
  // Reads the state. Throws kConfig if it is that of another source with the same slot name.
  StateStore(StateWriter& writer, std::string slot, std::string owner);

  [[nodiscard]] SourceRecord& record() { return record_; }
  // Those that were read, and are not erased.
  [[nodiscard]] const std::vector<std::string>& keys() const { return keys_; }
  void write(std::vector<StateEntry> entries, bool linger = false);

 private:
  StateWriter& writer_;
  const std::string slot_;
  const std::string owner_;
  SourceRecord record_;
  std::vector<std::string> keys_;
  std::uint64_t revision_ = 0;
};

}  // namespace walferry
