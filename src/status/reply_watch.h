#pragma once

#include <algorithm>
#include <chrono>
#include <mutex>
#include <optional>
#include <set>

#include "base/timing.h"

namespace walferry {

// Notices a server that has gone silent, long before any request to it times out. Thread-safe.
class ReplyWatch {
 public:
  // Lives for as long as one request takes.
  class Request {
   public:
    explicit Request(ReplyWatch& watch) : watch_(watch) {
      const std::lock_guard lock(watch_.mutex_);
      watch_.open_.insert(began_);
    }
    ~Request() {
      const std::lock_guard lock(watch_.mutex_);
      watch_.open_.erase(watch_.open_.find(began_));
      if (counts_) watch_.last_reply_ = Clock::now();
    }
    Request(const Request&) = delete;
    Request& operator=(const Request&) = delete;

    // For one that may have ended without a word to the server.
    void proves_nothing() { counts_ = false; }

   private:
    ReplyWatch& watch_;
    const Clock::time_point began_ = Clock::now();
    bool counts_ = true;
  };

  // For how many seconds requests have been open and none has ended, once that is unusually long.
  [[nodiscard]] std::optional<double> silence() const {
    const std::lock_guard lock(mutex_);
    if (open_.empty()) return std::nullopt;
    const std::chrono::duration<double> silent =
        Clock::now() - std::max(*open_.begin(), last_reply_);
    return silent >= kLongSilence ? std::optional(silent.count()) : std::nullopt;
  }

  static constexpr std::chrono::seconds kLongSilence{10};

 private:
  mutable std::mutex mutex_;
  std::multiset<Clock::time_point> open_;
  Clock::time_point last_reply_;
};

}  // namespace walferry
