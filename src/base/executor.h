#pragma once

#include <cstdint>
#include <functional>
#include <future>
#include <memory>
#include <string>

#include "base/timing.h"

namespace walferry {

// Runs one source's blocking work. The program gives each lane a pool of threads, so that no kind
// of work waits behind another; the simulation runs the tasks in an order of its own. Thread-safe.
class Executor {
 public:
  enum class Lane : std::uint8_t {
    kControl,  // Looks at the source, changes to its publication, and saves.
    kTables,   // DDL, and whatever else a table waits for.
    kLoads,    // Reading rows from the source.
    kChores,   // Clean-ups in the destination that no reader waits for.
  };

  virtual ~Executor() = default;
  // The task must not throw. Tasks with the same `series`, unless that is empty, run one at a time
  // and in order.
  virtual void submit(Lane lane, std::function<void()> task, std::string series) = 0;
  // Called by a task that waits for another.
  virtual void pause(Clock::duration length) = 0;
};

template <typename Result>
[[nodiscard]] bool is_ready(const std::future<Result>& result) {
  return result.valid() && result.wait_for(Clock::duration::zero()) == std::future_status::ready;
}

// Rings `bell` once the result is there.
template <typename Work>
[[nodiscard]] auto run_on_control_lane(Executor& executor, Bell& bell, Work work) {
  const auto task = std::make_shared<std::packaged_task<decltype(work())()>>(std::move(work));
  auto result = task->get_future();
  const auto run = [task, &bell] {
    (*task)();
    bell.ring();
  };
  executor.submit(Executor::Lane::kControl, run, {});
  return result;
}

}  // namespace walferry
