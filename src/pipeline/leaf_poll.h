#pragma once

#include <future>
#include <optional>

#include "pipeline/turn.h"
#include "postgres/table/copy.h"

namespace walferry {

// Watches the inheritance children whose changes the stream does not carry, by a checksum of their
// rows. It takes a small share of the source's time, the reloads that it causes included.
class LeafPoll {
 public:
  explicit LeafPoll(Context& context) : context_(context) {}

  // Whether a checksum has just been found that is not `stored`. Starts the next when it is due.
  // Throws what stopped one.
  [[nodiscard]] bool finds_change(Turn& turn, const postgres::CopyRequest& request,
                                  std::optional<postgres::Checksum> stored);
  // A load has kept the loader threads busy for `cost`. It was `exact` if it has read all the
  // polled leaves, and each of their rows once.
  void loaded(Clock::duration cost, bool exact);
  // Whether the copy has been seen to equal the leaves since the session began, and not to differ
  // since.
  [[nodiscard]] bool confirmed() const { return confirmed_; }

 private:
  struct Result {
    postgres::Checksum checksum = 0;
    Clock::duration cost{};
  };

  void rest(Clock::duration cost);

  Context& context_;
  std::future<Result> running_;
  Clock::time_point next_;
  bool confirmed_ = false;
};

}  // namespace walferry
