#pragma once

#include <functional>
#include <span>

#include "pipeline/feed.h"

namespace walferry {

// Fills in the large values that updates left out of the stream, by reading them from the source.
// The chunks share a feed and their columns. `out` gets their rows in batches of bounded size.
//
// A read can be newer than its change, or find no row. Then a later change is on its way and will
// outrank this one, so the last change of every key is exact.
void complete_rows(std::span<const Chunk* const> chunks, const TableSpec& spec,
                   const std::function<void(RowBatch)>& out);

}  // namespace walferry
