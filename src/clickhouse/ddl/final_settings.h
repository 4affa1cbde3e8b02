#pragma once

#include <string>

#include "clickhouse/client/cluster.h"

// Under some settings FINAL brings back an old row, or leaves out a live one.
namespace walferry::clickhouse {

// What follows SETTINGS in a query of walferry's own that uses FINAL.
[[nodiscard]] std::string final_settings(const Cluster& cluster);

// The same for a view. For a reader with readonly = 1, the old analyzer refuses any setting that
// differs from the reader's, and recent releases' new one ignores it. So these are the server's
// defaults, but for the one that row policies need. A view with an overlay needs the new analyzer
// anyway.
[[nodiscard]] std::string view_settings(const Cluster& cluster, bool with_overlay);

// Whether the release uses skipping indexes under FINAL by default, and can then be wrong. A view
// that may not turn them off must hide its columns from them.
[[nodiscard]] bool must_hide_from_indexes(const Cluster& cluster);

}  // namespace walferry::clickhouse
