#pragma once

#include <chrono>
#include <condition_variable>
#include <functional>
#include <mutex>
#include <thread>
#include <utility>

namespace walferry::observe {

// Calls `tick` on a thread of its own after each interval, and once more as it is destroyed.
class Ticker {
 public:
  Ticker(std::chrono::milliseconds interval, std::function<void()> tick)
      : thread_([interval, tick = std::move(tick)](const std::stop_token& stop) {
          std::mutex mutex;
          std::condition_variable_any never;
          std::unique_lock lock(mutex);
          for (bool last = false; !last;) {
            never.wait_for(lock, stop, interval, [] { return false; });
            last = stop.stop_requested();
            tick();
          }
        }) {}

 private:
  std::jthread thread_;
};

}  // namespace walferry::observe
