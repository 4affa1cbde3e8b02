#pragma once

#include <algorithm>
#include <deque>

namespace walferry::observe {

// The rate of a counter that rises in bursts. A window of fixed length would hold now one burst and
// now two, so this one runs from the end of one burst to the end of another.
class SteadyRate {
 public:
  // `gathering` says that something waits to be counted.
  double update(double time, double total, bool gathering) {
    // Totals fall when a source is removed.
    if (!marks_.empty() && (time < marks_.back().time || total < marks_.back().total)) {
      marks_.clear();
    }
    if (marks_.empty() || !gathering || total != marks_.back().total ||
        time - marks_.back().time >= kLongestGathering) {
      marks_.push_back({time, total});
    }
    while (marks_.size() > 2 && marks_.back().time - marks_[1].time >= kWindow) marks_.pop_front();
    const double seconds = marks_.back().time - marks_.front().time;
    return seconds > 0 ? (marks_.back().total - marks_.front().total) / seconds : 0;
  }

 private:
  struct Mark {
    double time = 0;
    double total = 0;
  };

  // In seconds.
  static constexpr double kWindow = 10;
  static constexpr double kLongestGathering = 12;

  std::deque<Mark> marks_;
};

}  // namespace walferry::observe
