#include "base/batcher.h"

#include <gtest/gtest.h>

#include <atomic>
#include <latch>
#include <stdexcept>
#include <thread>

#include "base/parallel.h"

namespace walferry {
namespace {

TEST(Batcher, EachCallerGetsItsOwnAnswerFromARequestThatBeganAfterItAsked) {
  Batcher<int, std::pair<int, int>> batcher;
  std::atomic<int> requests = 0;
  in_parallel(500, [&](std::size_t number) {
    const int begun = requests;
    const auto [doubled, request] =
        batcher.ask(static_cast<int>(number), [&](const std::vector<int>& questions) {
          const int own = ++requests;
          std::this_thread::sleep_for(std::chrono::milliseconds(2));
          std::vector<std::pair<int, int>> answers;
          answers.reserve(questions.size());
          for (const int question : questions) answers.emplace_back(2 * question, own);
          return answers;
        });
    EXPECT_EQ(doubled, 2 * static_cast<int>(number));
    EXPECT_GT(request, begun);
  });
  EXPECT_LT(requests, 500);
}

TEST(Batcher, ARequestThatHangsHoldsUpNoLaterOneAndKeepsItsErrorToItself) {
  Batcher<int, int> batcher;
  std::latch begun(1);
  std::latch released(1);
  const auto hang_or_echo = [&](const std::vector<int>& questions) {
    if (questions.front() != 1) return questions;
    begun.count_down();
    released.wait();
    throw std::runtime_error("timed out");
  };
  auto hanging = std::async(std::launch::async, [&] { return batcher.ask(1, hang_or_echo); });
  begun.wait();
  EXPECT_EQ(batcher.ask(2, hang_or_echo), 2);
  released.count_down();
  EXPECT_THROW(hanging.get(), std::runtime_error);
}

}  // namespace
}  // namespace walferry
