#pragma once

#include "config/config.h"
#include "destination/destination.h"
#include "pipeline/wanted.h"
#include "postgres/copy.h"

namespace walferry {

// What to read at the source for a target's rows. It has no version and no snapshot.
[[nodiscard]] postgres::CopyRequest copy_request(const Wanted& wanted, const Target& target,
                                                 const StreamConfig& stream);

}  // namespace walferry
