#pragma once

#include <chrono>

namespace walferry {

// What every clock reads. It moves only when a test moves it.
inline std::chrono::nanoseconds fake_time = std::chrono::hours(1);

}  // namespace walferry
