#pragma once

#include <vector>

#include "verify/stream_wait.h"
#include "verify/table_reader.h"

// Tells real differences from rows that were only changing while the two sides were read.
//
// The source is read by key, the stream is awaited past that read, the destination is read, and
// the source is read again. If the source's row is the very same both times, the destination had
// to have that row, and anything else there is a difference. So is a row that stands still in the
// destination, round after round, while the source's keeps changing and never equals it.
namespace walferry::verify {

struct Rechecked {
  std::vector<Suspect> differing;
  // Keys that changed during every round, so that they could not be compared.
  std::vector<Suspect> moving;
};

[[nodiscard]] Rechecked recheck(const TableReader& table, const StreamWait& stream,
                                std::vector<Suspect> suspects);

}  // namespace walferry::verify
