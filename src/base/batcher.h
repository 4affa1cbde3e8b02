#pragma once

#include <condition_variable>
#include <future>
#include <vector>

namespace walferry {

// Lets threads share a request that costs about the same for many questions as for one. Those that
// ask while a request is under way go into the next, so no answer is older than its question.
template <typename Question, typename Answer>
class Batcher {
 public:
  // `answer_all` gives an answer for each question, and is alike for all callers. What it throws,
  // each of them gets.
  Answer ask(Question question, const auto& answer_all) {
    // A request that hangs must not hold up the later ones.
    constexpr std::chrono::milliseconds kPatience{200};
    std::unique_lock lock(mutex_);
    const std::shared_ptr<Batch> batch = next_;
    const std::size_t place = batch->questions.size();
    batch->questions.push_back(std::move(question));
    if (place == 0) {
      ended_.wait_for(lock, kPatience, [this] { return under_way_ == 0; });
      next_ = std::make_shared<Batch>();
      ++under_way_;
      lock.unlock();
      batch->request([&] { return answer_all(batch->questions); });
      lock.lock();
      --under_way_;
      ended_.notify_all();
    }
    lock.unlock();
    return batch->answers.get().at(place);
  }

 private:
  using Answers = std::vector<Answer>;
  struct Batch {
    std::vector<Question> questions;
    std::packaged_task<Answers(std::function<Answers()>)> request{
        [](const auto& run) { return run(); }};
    std::shared_future<Answers> answers = request.get_future();
  };

  std::mutex mutex_;
  std::condition_variable ended_;
  std::shared_ptr<Batch> next_ = std::make_shared<Batch>();
  int under_way_ = 0;
};

}  // namespace walferry
