#pragma once

#include "status/status.h"

namespace walferry::observe {

// One source with one table, both well.
inline PipelineStatus sample_status() {
  SourceStatus source{.name = "jp", .state = SourceState::kRunning, .lag_seconds = 0.25};
  source.slot = SlotStatus{.exists = true,
                           .active = true,
                           .bytes_behind = 2048,
                           .retained_bytes = 3 << 20,
                           .wal_status = "reserved"};
  source.tables.push_back({.source_table = {"app", "orders"},
                           .destination_table = {"jp", "app_orders"},
                           .state = TableState::kStreaming,
                           .rows_pulled = 10,
                           .rows_pushed = 1200});
  return {.name = "shop", .destination = "http://ch:8123", .sources = {source}};
}

// The same, and the table has a history whose snapshot is four seconds old.
inline PipelineStatus sample_with_history() {
  PipelineStatus status = sample_status();
  TableStatus history = status.sources[0].tables[0];
  history.destination_table.table += "_history";
  history.history = true;
  history.lag_seconds = 4;
  status.sources[0].tables.push_back(history);
  return status;
}

}  // namespace walferry::observe
