#pragma once

#include <cstddef>
#include <functional>
#include <vector>

#include "config/config.h"
#include "destination/destination.h"
#include "verify/stream_wait.h"
#include "verify/verdict.h"

namespace walferry::verify {

struct VerifyRequest {
  std::vector<SourceConfig> sources;
  // By their source names, or else by their destination names. Empty means all.
  std::vector<TablePattern> tables;
  bool repair = false;
  std::size_t keys_named = 0;
  Flush flush;
  // Called as each table is done.
  std::function<void(const TableVerdict&)> report;
};

// Compares copies with their sources, value by value, while writes go on. Throws kConfig for a
// pattern that matches no table.
[[nodiscard]] Verdict compare_all(const Config& config, Destination& destination,
                                  const VerifyRequest& request);

}  // namespace walferry::verify
