#pragma once

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <mutex>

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

// When to try again: after a tenth of a second, and twice as long with each further failure.
class Backoff {
 public:
  explicit Backoff(Clock::duration longest) : longest_(longest) {}

  void failed(Clock::time_point now) {
    delay_ = std::clamp<Clock::duration>(2 * delay_, kShortest, longest_);
    next_ = now + delay_;
  }
  void succeeded() { *this = Backoff(longest_); }
  [[nodiscard]] bool failing() const { return delay_ != Clock::duration::zero(); }
  [[nodiscard]] Clock::time_point next() const { return next_; }

 private:
  static constexpr std::chrono::milliseconds kShortest{100};

  Clock::duration longest_;
  Clock::duration delay_{};
  Clock::time_point next_;
};

}  // namespace walferry
