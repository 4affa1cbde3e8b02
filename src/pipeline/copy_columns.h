#pragma once

#include <vector>

#include "destination/destination.h"
#include "pipeline/wanted.h"
#include "postgres/binary_row.h"

namespace walferry {

// The source's columns for a target's rows.
[[nodiscard]] std::vector<postgres::CopyColumn> copy_columns(const Wanted& wanted,
                                                             const Target& target);

}  // namespace walferry
