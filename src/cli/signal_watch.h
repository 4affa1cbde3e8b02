#pragma once

#include <atomic>
#include <memory>

namespace walferry::cli {

// Takes SIGTERM, SIGINT and SIGHUP on a thread of its own, so that the process can be ended
// whatever the rest is stuck on. Make it before any other thread.
//
// Until `begin_work` there is nothing to flush, and a request to stop ends the process at once with
// `status_if_early`. Afterwards it has 30 s, or until a second request, before it ends with 1.
class SignalWatch {
 public:
  explicit SignalWatch(int status_if_early);

  void begin_work() { flags_->working = true; }
  [[nodiscard]] bool stop_requested() const { return flags_->stop; }
  [[nodiscard]] bool take_reload_request() { return flags_->reload.exchange(false); }

 private:
  struct Flags {
    std::atomic<bool> working = false;
    std::atomic<bool> stop = false;
    std::atomic<bool> reload = false;
  };

  // Shared, as the thread lasts until the process ends.
  std::shared_ptr<Flags> flags_ = std::make_shared<Flags>();
};

}  // namespace walferry::cli
