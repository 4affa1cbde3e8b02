#include "fake_clock.h"

// These take the place of the standard library's own in the whole test program.
std::chrono::steady_clock::time_point std::chrono::steady_clock::now() noexcept {
  return time_point(walferry::fake_time);
}

std::chrono::system_clock::time_point std::chrono::system_clock::now() noexcept {
  return time_point(walferry::fake_time);
}
