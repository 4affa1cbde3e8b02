#pragma once

#include <algorithm>
#include <chrono>
#include <random>
#include <thread>

namespace walferry::bigquery {

// Pauses between the attempts of one call. Longer outages are for the pipeline to wait out.
class Backoff {
 public:
  // Sleeps, each time about twice as long, unless the pauses so far add up to `patience`.
  [[nodiscard]] bool pause(std::chrono::milliseconds patience,
                           std::chrono::milliseconds at_least = {}) {
    if (slept_ >= patience) return false;
    next_ = std::max(next_, at_least);
    // Chance keeps writers that collided from colliding again.
    const auto length = next_ + (next_ * (std::random_device{}() % 50) / 100);
    std::this_thread::sleep_for(length);
    slept_ += length;
    next_ = std::min(next_ * 2, kLongestPause);
    return true;
  }

 private:
  static constexpr std::chrono::milliseconds kLongestPause{3'000};

  std::chrono::milliseconds next_{50};
  std::chrono::milliseconds slept_{0};
};

// Enough for a single hiccup.
constexpr std::chrono::milliseconds kBriefPatience{1'000};

}  // namespace walferry::bigquery
