#pragma once

#include <vector>

#include "config/config.h"
#include "config/node.h"
#include "config/url.h"

// The readers of a configuration's parts. Each throws kConfig at the first mistake.
namespace walferry {

constexpr std::chrono::days kLongestAge{3650};

[[nodiscard]] std::vector<SourceConfig> read_sources(const Node& root, const std::string& name,
                                                     DestinationKind kind);
[[nodiscard]] std::vector<UnifiedConfig> read_unified(const Node& section,
                                                      const std::vector<SourceConfig>& sources);

void read_logging(const Node& root, Config& config);
// "host:port", or empty for "off".
[[nodiscard]] std::string read_listen(const Node& node);
// From `token`, or else from $WALFERRY_TOKEN.
[[nodiscard]] std::string read_token(const Node& root);

[[nodiscard]] Config read_config(const Node& root);

}  // namespace walferry
