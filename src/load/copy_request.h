#pragma once

#include "config/config.h"
#include "destination/destination.h"
#include "plan/desired_table.h"
#include "postgres/table/copy.h"

namespace walferry {

// What to read at the source for a target's rows. It has no version and no snapshot.
[[nodiscard]] postgres::CopyRequest copy_request(const DesiredTable& desired, const Target& target,
                                                 const StreamConfig& stream);

}  // namespace walferry
