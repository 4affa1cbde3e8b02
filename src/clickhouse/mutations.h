#pragma once

#include <string>

#include "base/timing.h"
#include "clickhouse/client/cluster.h"

namespace walferry::clickhouse {

// Has every node begin the statement, which names the table between `verb` and `rest`. The servers
// go on with it also after a restart.
void begin_mutation(Cluster& cluster, const TableName& table, std::string_view verb,
                    const std::string& rest);

struct Mutations {
  bool ended = true;
  // Why one of them cannot end, as a message; empty if none is failing.
  std::string failure;

  // Throws kRejected in place of giving false for one that is failing.
  [[nodiscard]] bool ended_or_fail() const;
};

// Waits for the table's mutations that are under way now, on all servers but replicas that are
// down. Others add more all the time, and those do not count. One that is failing is waited for
// only a few seconds.
[[nodiscard]] Mutations await_mutations(Cluster& cluster, const TableName& table,
                                        Clock::duration patience = std::chrono::seconds(5));

[[nodiscard]] inline bool is_mutating(Cluster& cluster, const TableName& table) {
  return !await_mutations(cluster, table, {}).ended;
}

}  // namespace walferry::clickhouse
