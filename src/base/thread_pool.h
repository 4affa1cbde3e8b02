#pragma once

#include <condition_variable>
#include <cstddef>
#include <deque>
#include <functional>
#include <mutex>
#include <set>
#include <string>
#include <thread>
#include <vector>

namespace walferry {

// Runs `size` tasks at once, in the order given. When all of those are one owner's, a task of
// another may run beside them, so that an owner whose tasks hang holds up no other. Threads start
// when they are first needed. Tasks must not throw. Destruction drops those not yet begun.
class ThreadPool {
 public:
  explicit ThreadPool(std::size_t size) : size_(size) {}
  ~ThreadPool();

  // A task waits for the earlier ones of its `series`, unless that is empty.
  void submit(std::function<void()> task, const void* owner = nullptr, std::string series = {});
  [[nodiscard]] std::size_t size() const { return size_; }

 private:
  struct Task {
    std::function<void()> run;
    const void* owner = nullptr;
    std::string series;
  };

  void work(const std::stop_token& stop);
  [[nodiscard]] std::deque<Task>::iterator next_task();

  const std::size_t size_;
  std::mutex mutex_;
  std::condition_variable_any changed_;
  std::deque<Task> tasks_;
  // The owners of the tasks that are running.
  std::multiset<const void*> running_;
  std::set<std::string> running_series_;
  bool closing_ = false;
  std::vector<std::jthread> threads_;
};

}  // namespace walferry
