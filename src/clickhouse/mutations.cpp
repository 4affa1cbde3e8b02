#include "clickhouse/mutations.h"

#include <fmt/core.h>

#include <algorithm>
#include <thread>
#include <vector>

#include "base/error.h"
#include "clickhouse/client/sql.h"

namespace walferry::clickhouse {

void begin_mutation(Cluster& cluster, const TableName& table, std::string_view verb,
                    const std::string& rest) {
  for (const Node& node : cluster.nodes()) {
    node.execute(fmt::format("{} {}{} {}", verb, identifier(table), node.on_cluster, rest),
                 {{"mutations_sync", "0"},
                  {"lightweight_deletes_sync", "0"},
                  {"allow_nondeterministic_mutations", "1"}});
  }
  // A replica lists the mutation only once it has heard of it.
  cluster.catch_up(table);
}

bool Mutations::ended_or_fail() const {
  if (!failure.empty()) throw Error(Fault::kRejected, failure);
  return ended;
}

Mutations await_mutations(Cluster& cluster, const TableName& table, Clock::duration patience) {
  using namespace std::chrono_literals;
  const std::string query = fmt::format(
      "SELECT mutation_id, latest_fail_reason FROM {} WHERE database = {} AND table = {} AND NOT "
      "is_done",
      cluster.across_servers(table.space, {"system", "mutations"}), literal(table.space),
      literal(table.table));
  const Settings settings = cluster.sparing(table.space);
  const auto began = Clock::now();
  const std::vector<Row> first = cluster.entry().select(query, settings);
  for (std::vector<Row> left = first; !left.empty();) {
    const Clock::duration waited = Clock::now() - began;
    const auto failing = std::ranges::find_if(left, [](auto& row) { return !row.at(1).empty(); });
    if (failing != left.end() && waited >= std::min<Clock::duration>(patience, 5s)) {
      // The server's reason may quote a row.
      return {false, fmt::format("{}: its mutation {} keeps failing; mend the cause that "
                                 "system.mutations gives, or end it with KILL MUTATION",
                                 table.text(), failing->at(0))};
    }
    if (waited >= patience) return {.ended = false};
    std::this_thread::sleep_for(std::clamp<Clock::duration>(waited / 4, 15ms, 1s));
    left = cluster.entry().select(query, settings);
    std::erase_if(left, [&](const Row& row) {
      return std::ranges::none_of(first, [&](const Row& old) { return old.at(0) == row.at(0); });
    });
  }
  return {};
}

}  // namespace walferry::clickhouse
