#pragma once

#include <chrono>
#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <string>
#include <tuple>

#include "status/status.h"

// The status as people read it in a terminal.
namespace walferry::observe {

// Each source's lag and WAL, then the tables, then every error.
[[nodiscard]] std::string status_text(const PipelineStatus& status);

// Follows all loads as one, from the first that begins until none is left.
class LoadProgress {
 public:
  struct Report {
    std::string what;  // One table's name, or their number.
    double fraction = 0;
    std::uint64_t rows = 0;
    double rows_per_second = 0;
    std::optional<double> seconds_left;

    [[nodiscard]] std::string line() const;
    // With a bar, for a terminal of this many columns.
    [[nodiscard]] std::string bar(std::size_t width) const;
  };

  // None while nothing is loading.
  std::optional<Report> update(std::chrono::steady_clock::time_point now,
                               const PipelineStatus& status);

 private:
  struct Load {
    std::uint64_t pages_total = 0;
    bool counted = false;
  };
  struct Sample {
    std::chrono::steady_clock::time_point at;
    double pages = 0;
    double rows = 0;
  };

  void estimate(const Sample& now, double pages_total, Report& report);

  std::map<std::tuple<std::string, TableName, TableName>, Load> loads_;
  std::deque<Sample> samples_;
};

}  // namespace walferry::observe
