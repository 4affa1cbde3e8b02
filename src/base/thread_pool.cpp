#include "base/thread_pool.h"

#include <algorithm>
#include <utility>

namespace walferry {

ThreadPool::ThreadPool(std::size_t size) : size_(size) {
  for (std::size_t count = 0; count <= size; ++count) {
    threads_.emplace_back([this](const std::stop_token& stop) { work(stop); });
  }
}

void ThreadPool::submit(std::function<void()> task, const void* owner) {
  const std::lock_guard lock(mutex_);
  tasks_.push_back({std::move(task), owner});
  changed_.notify_one();
}

std::deque<ThreadPool::Task>::iterator ThreadPool::next_task() {
  if (running_.size() < size_) return tasks_.begin();
  const void* const busy = *running_.begin();
  if (running_.count(busy) < size_) return tasks_.end();
  return std::ranges::find_if(tasks_, [&](const Task& task) { return task.owner != busy; });
}

void ThreadPool::work(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  while (true) {
    changed_.wait(lock, stop, [this] { return next_task() != tasks_.end(); });
    if (stop.stop_requested()) return;
    const auto next = next_task();
    Task task = std::move(*next);
    tasks_.erase(next);
    const auto running = running_.insert(task.owner);
    // This may have left the pool to one owner, which lets another's task in.
    changed_.notify_one();
    lock.unlock();
    // What the task holds is let go of before the lock is taken again.
    std::exchange(task.run, {})();
    lock.lock();
    running_.erase(running);
  }
}

}  // namespace walferry
