#pragma once

#include <condition_variable>
#include <cstddef>
#include <deque>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

namespace walferry {

// Runs tasks in the order given. Tasks must not throw. Destruction drops those not yet begun.
class ThreadPool {
 public:
  explicit ThreadPool(std::size_t threads);

  void submit(std::function<void()> task);
  [[nodiscard]] std::size_t size() const { return size_; }

 private:
  void work(const std::stop_token& stop);

  const std::size_t size_;
  std::mutex mutex_;
  std::condition_variable_any changed_;
  std::deque<std::function<void()>> tasks_;
  std::vector<std::jthread> threads_;
};

}  // namespace walferry
