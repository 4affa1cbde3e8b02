#pragma once

#include <prometheus/metric_family.h>

#include <vector>

#include "status/status.h"

namespace walferry::observe {

using Metrics = std::vector<prometheus::MetricFamily>;

// Every metric, for Prometheus and DogStatsD alike. What is not known has no sample.
[[nodiscard]] Metrics collect_metrics(const PipelineStatus& status);

}  // namespace walferry::observe
