#pragma once

#include <functional>
#include <utility>

namespace walferry {

// Rows and progress have versions, so a process that was frozen and replaced cannot undo them on
// waking. DDL has none. So while a LeaseCheck lives, its thread must pass `check` right before each
// statement that changes a destination's tables, however deep in a series of them it is. A thread
// has one at most.
class LeaseCheck {
 public:
  explicit LeaseCheck(std::function<void()> check) : check_(std::move(check)) { current = this; }
  ~LeaseCheck() { current = nullptr; }
  LeaseCheck(const LeaseCheck&) = delete;
  LeaseCheck& operator=(const LeaseCheck&) = delete;

  // Throws what the check throws.
  static void pass() {
    if (current != nullptr) current->check_();
  }

 private:
  static inline thread_local const LeaseCheck* current = nullptr;

  std::function<void()> check_;
};

}  // namespace walferry
