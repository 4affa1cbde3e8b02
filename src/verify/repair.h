#pragma once

#include <cstdint>
#include <span>

#include "verify/table_reader.h"

namespace walferry::verify {

// Writes what the source has now under these keys. It is a load of just those rows, at a load's
// version, so it commutes with the stream: any later change outranks it.
void repair(const TableReader& table, RowWriter& destination, std::uint32_t epoch,
            std::span<const Suspect> differing);

}  // namespace walferry::verify
