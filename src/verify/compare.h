#pragma once

#include <cstddef>
#include <functional>
#include <vector>

#include "verify/stream_wait.h"
#include "verify/table_reader.h"
#include "verify/verify.h"

namespace walferry::verify {

struct Comparison {
  const Config& config;
  RowWriter& destination;
  const TableReader& table;
  const StreamWait& stream;
  const DesiredTable& desired;
  const TableRecord& state;
  bool repairs = false;
  // How many keys of each kind the verdict names.
  std::size_t keys_named = 0;
  // Throws if the table was truncated, altered or reloaded since `state` was read.
  std::function<void()> require_unchanged;
  // Throws unless the server that answers has the history that the copy was made from.
  std::function<void()> require_same_history;
};

// Compares one copy with its source, and fills in the verdict as far as it gets.
void compare(const Comparison& comparison, TableVerdict& verdict);

struct Rechecked {
  std::vector<Suspect> differing;
  // Keys that changed during every round, so that they could not be compared.
  std::vector<Suspect> moving;
};

// Tells real differences from rows that were only changing while the two sides were read.
//
// The source is read by key, the stream is awaited past that read, the destination is read, and
// the source is read again. If the source's row is the very same both times, the destination had
// to have that row, and anything else there is a difference. So is a row that stands still in the
// destination, round after round, while the source's keeps changing and never equals it.
[[nodiscard]] Rechecked recheck(const TableReader& table, const StreamWait& stream,
                                std::vector<Suspect> suspects);

}  // namespace walferry::verify
