#pragma once

#include <functional>
#include <span>

#include "write/chunk.h"

namespace walferry {

// Gives `out` the rows of one channel's chunks, in batches of bounded size and the target's shape,
// with what the stream did not say filled in. The chunks are in order, and all earlier ones are
// stored.
//
// A large value that an update left out comes from the first of these that has it:
//
// 1. An earlier change to the row among these chunks.
// 2. The source. That read can be newer than the change, but then a later change is on its way and
//    will outrank this one, so the last change of every key is exact.
// 3. The row's previous version in the copy, once the source no longer has the row under that key.
void complete_rows(std::span<const Chunk> chunks, const Target& target, RowReader& destination,
                   const std::function<void(RowBatch)>& out);

}  // namespace walferry
