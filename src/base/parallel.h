#pragma once

#include <algorithm>
#include <atomic>
#include <future>
#include <vector>

namespace walferry {

// Calls `work` with each number below `count`, several at once, for work that mostly waits for a
// server. After an exception no more calls begin, and it is thrown when the others have ended.
template <typename Work>
void in_parallel(std::size_t count, const Work& work) {
  constexpr std::size_t kAtOnce = 16;
  std::atomic<std::size_t> next = 0;
  const auto take_turns = [&] {
    try {
      for (std::size_t at = next++; at < count; at = next++) work(at);
    } catch (...) {
      next = count;
      throw;
    }
  };
  std::vector<std::future<void>> others;
  while (others.size() + 1 < std::min(count, kAtOnce)) {
    others.push_back(std::async(std::launch::async, take_turns));
  }
  take_turns();
  for (std::future<void>& other : others) other.get();
}

}  // namespace walferry
