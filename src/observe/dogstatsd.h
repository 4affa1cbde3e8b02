#pragma once

#include <string>

#include "config/config.h"
#include "observe/control.h"
#include "observe/dogstatsd_format.h"
#include "observe/ticker.h"

namespace walferry::observe {

// Pushes the metrics to a Datadog Agent at each interval, and a last time as it is destroyed. An
// Agent that is away costs one warning.
class DogStatsd {
 public:
  DogStatsd(const DogStatsdConfig& config, const Control& control);

 private:
  void push(const PipelineStatus& status);

  std::string url_;
  DogStatsdFormat format_;
  bool failing_ = false;
  Ticker ticker_;  // Last, as its thread uses the rest.
};

}  // namespace walferry::observe
