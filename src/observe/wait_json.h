#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "status/wait_progress.h"

// The documents of `walferry wait`.
namespace walferry::observe {

struct WaitRequest {
  std::string source;
  // Empty in the first.
  std::string ticket;
  // The tables to hurry; none means all.
  std::vector<TablePattern> tables;
};

[[nodiscard]] std::string wait_request_to_json(const WaitRequest& request);
// Throws kConfig.
[[nodiscard]] WaitRequest wait_request_from_json(std::string_view text);

// Those that read throw kTransient.
[[nodiscard]] std::string progress_to_json(const WaitProgress& progress);
[[nodiscard]] WaitProgress progress_from_json(std::string_view text);
// By the waiters' names.
[[nodiscard]] std::string answers_to_json(const std::map<std::string, WaitProgress>& answers);
[[nodiscard]] std::map<std::string, WaitProgress> answers_from_json(std::string_view text);

}  // namespace walferry::observe
