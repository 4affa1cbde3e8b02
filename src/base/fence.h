#pragma once

#include <functional>
#include <utility>

namespace walferry {

// Rows and progress have versions, so a process that was frozen and replaced cannot undo them on
// waking. DDL has none. So while a Fence lives, its thread must pass `check` right before each
// statement that changes a destination's tables, however deep in a series of them it is. A thread
// has one at most.
class Fence {
 public:
  explicit Fence(std::function<void()> check) : check_(std::move(check)) { current() = this; }
  ~Fence() { current() = nullptr; }
  Fence(const Fence&) = delete;
  Fence& operator=(const Fence&) = delete;

  // Throws what the check throws.
  static void pass() {
    if (current() != nullptr) current()->check_();
  }

 private:
  static const Fence*& current() {
    thread_local const Fence* fence = nullptr;
    return fence;
  }

  std::function<void()> check_;
};

}  // namespace walferry
