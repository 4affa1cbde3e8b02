#pragma once

#include <sys/eventfd.h>
#include <unistd.h>

namespace walferry {

// Ends another thread's poll on `descriptor`. If the system has no descriptor to spare, that poll
// simply runs its time.
class Wakeup {
 public:
  Wakeup() = default;
  ~Wakeup() { close(descriptor_); }
  Wakeup(const Wakeup&) = delete;
  Wakeup& operator=(const Wakeup&) = delete;

  void ring() const { eventfd_write(descriptor_, 1); }
  void clear() const {
    eventfd_t rings = 0;
    eventfd_read(descriptor_, &rings);
  }
  [[nodiscard]] int descriptor() const { return descriptor_; }

 private:
  const int descriptor_ = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
};

}  // namespace walferry
