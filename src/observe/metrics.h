#pragma once

#include <prometheus/metric_family.h>

#include <string>
#include <vector>

#include "status/status.h"

namespace walferry::observe {

using Metrics = std::vector<prometheus::MetricFamily>;

// Every metric, for Prometheus and DogStatsD alike. What is not known has no sample.
[[nodiscard]] Metrics collect_metrics(const PipelineStatus& status);
[[nodiscard]] std::string prometheus_text(const Metrics& metrics);

}  // namespace walferry::observe
