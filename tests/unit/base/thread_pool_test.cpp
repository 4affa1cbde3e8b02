#include "base/thread_pool.h"

#include <gtest/gtest.h>

#include <atomic>
#include <latch>

namespace walferry {
namespace {

TEST(ThreadPool, AnOwnerWhoseTasksHangHoldsUpNoOther) {
  std::latch both_hang(2);
  std::latch other_ran(1);
  std::latch release(1);
  std::atomic<bool> third_began{false};
  ThreadPool pool(2);
  for (int count = 0; count < 2; ++count) {
    pool.submit(
        [&] {
          both_hang.count_down();
          release.wait();
        },
        &both_hang);
  }
  both_hang.wait();
  pool.submit([&] { third_began = true; }, &both_hang);
  pool.submit([&] { other_ran.count_down(); }, &other_ran);
  other_ran.wait();
  EXPECT_FALSE(third_began);
  release.count_down();
}

}  // namespace
}  // namespace walferry
