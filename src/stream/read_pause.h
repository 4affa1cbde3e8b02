#pragma once

#include <chrono>
#include <cstddef>
#include <thread>
#include <utility>

#include "base/timing.h"

namespace walferry {

// The server sends each message on its own, and waking a reader for each costs it more than
// decoding does. So when many come, they are left to pile up first.
class ReadPause {
 public:
  void took_message(std::size_t bytes) {
    ++messages_;
    bytes_in_read_ += bytes;
  }

  // After each read from the socket. `more` says whether the next has data already.
  void pause_if_busy(bool more) {
    if (std::exchange(bytes_in_read_, 0) >= kTrickleBytes && more) return;
    if (messages_ >= kBusyMessages) {
      std::this_thread::sleep_for(kPause);
    } else if (Clock::now() - counted_since_ <= 2 * kPause) {
      return;
    }
    messages_ = 0;
    counted_since_ = Clock::now();
  }

 private:
  static constexpr std::chrono::milliseconds kPause{20};
  static constexpr std::size_t kBusyMessages = 200;
  // A read that brings less has kept pace with the server, message by message.
  static constexpr std::size_t kTrickleBytes = 2048;

  std::size_t messages_ = 0;
  std::size_t bytes_in_read_ = 0;
  Clock::time_point counted_since_;
};

}  // namespace walferry
