#include "base/timing.h"

#include <gtest/gtest.h>

namespace walferry {
namespace {

using namespace std::chrono_literals;

TEST(Backoff, DoublesUpToItsLongestAndStartsOverAfterASuccess) {
  Backoff backoff(500ms);
  const Clock::time_point now;
  for (const auto delay : {100ms, 200ms, 400ms, 500ms, 500ms}) {
    backoff.failed(now);
    EXPECT_EQ(backoff.next(), now + delay);
  }
  backoff.succeeded();
  EXPECT_FALSE(backoff.failing());
  backoff.failed(now);
  EXPECT_EQ(backoff.next(), now + 100ms);
}

TEST(Backoff, PausesUntilItsPatienceIsSpent) {
  Backoff backoff(1s, 1ms);
  int pauses = 0;
  // Three pauses come to at least 7 ms, and two to less than 4.5 ms.
  while (backoff.pause(7ms)) ++pauses;
  EXPECT_EQ(pauses, 3);
}

}  // namespace
}  // namespace walferry
