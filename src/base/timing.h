#pragma once

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <mutex>
#include <random>
#include <thread>

namespace walferry {

using Clock = std::chrono::steady_clock;

// Wakes a thread that sleeps between rounds of work. A ring is not lost if it comes first.
class Bell {
 public:
  void ring() {
    const std::lock_guard lock(mutex_);
    rung_ = true;
    changed_.notify_all();
  }
  void wait_for(Clock::duration limit) {
    std::unique_lock lock(mutex_);
    changed_.wait_for(lock, limit, [this] { return rung_; });
    rung_ = false;
  }

 private:
  std::mutex mutex_;
  std::condition_variable changed_;
  bool rung_ = false;
};

// When to try again: soon at first, and twice as late with each further failure.
class Backoff {
 public:
  constexpr explicit Backoff(Clock::duration longest,
                             Clock::duration shortest = std::chrono::milliseconds(100))
      : longest_(longest), shortest_(shortest) {}

  void failed(Clock::time_point now) {
    delay_ = std::clamp(2 * delay_, shortest_, longest_);
    next_ = now + delay_;
  }
  void succeeded() { *this = Backoff(longest_, shortest_); }
  [[nodiscard]] bool failing() const { return delay_ != Clock::duration::zero(); }
  [[nodiscard]] Clock::time_point next() const { return next_; }

  // For a caller that waits on its own thread: counts a failure, and sleeps until the next try.
  // Gives false instead once the sleeps so far add up to `patience`.
  bool pause(Clock::duration patience = Clock::duration::max(), Clock::duration at_least = {}) {
    if (slept_ >= patience) return false;
    failed(Clock::now());
    delay_ = std::max(delay_, at_least);
    // Up to half as much again, by chance, keeps callers that collided from colliding again.
    const Clock::duration length = delay_ + (delay_ * (std::random_device{}() % 50) / 100);
    std::this_thread::sleep_for(length);
    slept_ += length;
    return true;
  }

 private:
  Clock::duration longest_;
  Clock::duration shortest_;
  Clock::duration delay_{};
  Clock::duration slept_{};
  Clock::time_point next_;
};

}  // namespace walferry
