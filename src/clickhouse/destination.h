#pragma once

#include <memory>

#include "config/config.h"
#include "destination/destination.h"

namespace walferry::clickhouse {

// Does no I/O. Throws kConfig for an unusable URL.
[[nodiscard]] std::unique_ptr<Destination> make_destination(const DestinationConfig& config);

}  // namespace walferry::clickhouse
