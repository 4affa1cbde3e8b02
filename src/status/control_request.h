#pragma once

#include <optional>
#include <set>

#include "model/schema.h"

namespace walferry {

// What an operator has asked of a running source; `pause` is unset where there is no news.
struct ControlRequest {
  std::optional<bool> pause;
  bool resync_all = false;
  std::set<TableName> resync_tables;

  void add_earlier(const ControlRequest& earlier) {
    if (!pause) pause = earlier.pause;
    resync_all = resync_all || earlier.resync_all;
    resync_tables.insert(earlier.resync_tables.begin(), earlier.resync_tables.end());
  }

  bool operator==(const ControlRequest&) const = default;
};

}  // namespace walferry
