#include "base/thread_pool.h"

#include <algorithm>
#include <utility>

namespace walferry {

ThreadPool::~ThreadPool() {
  // A running task may still submit another, which must start no thread while these are joined.
  const std::lock_guard lock(mutex_);
  closing_ = true;
}

void ThreadPool::submit(std::function<void()> task, const void* owner, std::string series) {
  const std::lock_guard lock(mutex_);
  tasks_.push_back({std::move(task), owner, std::move(series)});
  if (!closing_ && threads_.size() < std::min(running_.size() + tasks_.size(), size_ + 1)) {
    threads_.emplace_back([this](const std::stop_token& stop) { work(stop); });
  }
  changed_.notify_one();
}

std::deque<ThreadPool::Task>::iterator ThreadPool::next_task() {
  const bool full = running_.size() >= size_;
  if (closing_ || (full && running_.count(*running_.begin()) < size_)) return tasks_.end();
  return std::ranges::find_if(tasks_, [&](const Task& task) {
    return (!full || task.owner != *running_.begin()) && !running_series_.contains(task.series);
  });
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
    if (!task.series.empty()) running_series_.insert(task.series);
    // This may have left the pool to one owner, which lets another's task in.
    changed_.notify_one();
    lock.unlock();
    // What the task holds is let go of before the lock is taken again.
    std::exchange(task.run, {})();
    lock.lock();
    running_.erase(running);
    running_series_.erase(task.series);
  }
}

}  // namespace walferry
