#pragma once

#include <memory>

#include "config/config.h"
#include "destination/destination.h"

namespace walferry::bigquery {

// For a URL of the form bigquery://project. Contacts nothing yet. Throws kConfig.
[[nodiscard]] std::unique_ptr<Destination> make_destination(const DestinationConfig& config);

}  // namespace walferry::bigquery
