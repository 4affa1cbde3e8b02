#pragma once

#include <cstddef>
#include <functional>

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
  // Each lot of differences is mended as it is found, so that there may be any number.
  bool mends_at_once = false;
  // How many keys of each kind the verdict names.
  std::size_t keys_named = 0;
  // Throws if the table was truncated, altered or reloaded since `state` was read.
  std::function<void()> require_unchanged;
  // Throws unless the server that answers has the history that the copy was made from.
  std::function<void()> require_same_history;
};

// Throws if rows that differ may only be the older ones that the destination is allowed to show.
void require_current_answers(const Comparison& comparison);

// Compares one copy with its source, and fills in the verdict as far as it gets.
void compare(const Comparison& comparison, TableVerdict& verdict);

}  // namespace walferry::verify
