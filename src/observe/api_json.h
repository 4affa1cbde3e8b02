#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "observe/history.h"
#include "status/status.h"

// The documents that pass between the listener and its clients.
namespace walferry::observe {

// `running` is false for a status that was read from the servers, with no walferry at work.
[[nodiscard]] std::string status_to_json(const PipelineStatus& status, bool running = true);
// The name, and as much as `status_text` shows. Throws kTransient.
[[nodiscard]] PipelineStatus status_from_json(std::string_view text);

[[nodiscard]] std::string history_to_json(const std::vector<History::Point>& points);

// What a pause, a resume or a resync is for.
struct Subject {
  std::string source;
  std::optional<TableName> table;
};

[[nodiscard]] std::string subject_to_json(const Subject& subject);
// Throws kConfig.
[[nodiscard]] Subject subject_from_json(std::string_view text);

struct FlushRequest {
  std::string source;
  TableName table;
  Lsn position = 0;
};

[[nodiscard]] std::string flush_request_to_json(const FlushRequest& request);
// Throws kConfig.
[[nodiscard]] FlushRequest flush_request_from_json(std::string_view text);
[[nodiscard]] std::string flushed_to_json(const Flushed& flushed);
// Throws kTransient.
[[nodiscard]] Flushed flushed_from_json(std::string_view text);

}  // namespace walferry::observe
