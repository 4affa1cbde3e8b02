#pragma once

#include <map>
#include <string>
#include <vector>

#include "config/config.h"
#include "observe/ticker.h"
#include "status/status.h"

namespace walferry::observe {

// Turns successive readings into DogStatsD lines: gauges as they are, counts as their increase.
class DogStatsdFormat {
 public:
  explicit DogStatsdFormat(const std::vector<std::string>& tags);

  [[nodiscard]] std::vector<std::string> lines(const PipelineStatus& status);

 private:
  std::string common_tags_;
  std::map<std::string, double> counts_;
};

// Joins lines into datagrams of at most `limit` bytes. A longer line goes alone.
[[nodiscard]] std::vector<std::string> pack_datagrams(const std::vector<std::string>& lines,
                                                      std::size_t limit);

// Pushes the metrics to a Datadog Agent at each interval, and a last time as the result is
// destroyed. An Agent that is away costs one warning.
[[nodiscard]] Ticker push_to_dogstatsd(const DogStatsdConfig& config,
                                       std::function<PipelineStatus()> status);

}  // namespace walferry::observe
