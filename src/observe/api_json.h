#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "status/status.h"

// The documents that pass between the listener and its clients.
namespace walferry::observe {

// `running` is false for a status that was read from the servers, with no walferry at work.
[[nodiscard]] std::string status_to_json(const PipelineStatus& status, bool running = true);
// The name, and as much as `status_text` shows. Throws kTransient.
[[nodiscard]] PipelineStatus status_from_json(std::string_view text);

// What a pause, a resume or a resync is for.
struct Subject {
  std::string source;
  std::optional<TableName> table;
};

[[nodiscard]] std::string subject_to_json(const Subject& subject);
// Throws kConfig.
[[nodiscard]] Subject subject_from_json(std::string_view text);

}  // namespace walferry::observe
