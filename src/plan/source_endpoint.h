#pragma once

#include <chrono>
#include <stop_token>
#include <utility>

#include "config/url.h"
#include "plan/selection.h"
#include "postgres/client/connection.h"

namespace walferry {

// For connections whose names or rows go to the destination. BigQuery's strings must be UTF-8,
// while ClickHouse's hold any bytes.
[[nodiscard]] inline postgres::Endpoint source_endpoint(const SourceSetup& setup,
                                                        std::chrono::milliseconds timeout,
                                                        std::stop_token abort = {}) {
  return {setup.source.url, timeout, std::move(abort),
          destination_kind(setup.destination.url) == DestinationKind::kBigQuery};
}

}  // namespace walferry
