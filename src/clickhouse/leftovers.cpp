#include "clickhouse/leftovers.h"

#include <fmt/core.h>

#include <map>
#include <set>
#include <utility>

#include "base/log.h"
#include "base/timing.h"
#include "clickhouse/client/errors.h"
#include "clickhouse/ddl/catalog.h"
#include "clickhouse/ddl/storage.h"
#include "clickhouse/ddl/swap.h"

namespace walferry::clickhouse {
namespace {

using namespace std::chrono_literals;

// Gives whether the server took the statement. Each of these only saves time.
bool try_to_hurry(const Node& node, const std::string& statement) {
  try {
    node.execute(statement, {{"max_table_size_to_drop", "0"}});
    return true;
  } catch (const ServerError& error) {
    log::info("this may take some minutes, since {}", error.what());
    return false;
  }
}

// Returns once none of what `list` gives at first is in there. `hurry` is called between looks.
void await_all(const auto& list, const auto& hurry) {
  const std::vector<Row> first = list();
  std::set<Row> awaited(first.begin(), first.end());
  for (Backoff backoff(400ms, 50ms); !awaited.empty();) {
    hurry();
    backoff.pause();
    const std::vector<Row> rows = list();
    const std::set<Row> left(rows.begin(), rows.end());
    std::erase_if(awaited, [&](const Row& row) { return !left.contains(row); });
  }
}

// Lets the table's replaced parts go at once, until it is destroyed. That risks nothing, as the
// parts that replace them are synced to the disk.
class ShortPartLifetime {
 public:
  explicit ShortPartLifetime(const TableName& table) : table_(table) {}
  ShortPartLifetime(const ShortPartLifetime&) = delete;
  ShortPartLifetime& operator=(const ShortPartLifetime&) = delete;

  ~ShortPartLifetime() {
    for (const auto& [node, statement] : endings_) {
      try {
        node->execute(statement);
      } catch (const std::exception& error) {
        log::warn("{}; run {}", error.what(), statement);
      }
    }
  }

  // Gives whether the server allows it. A lifetime that is short already may be another erasure's,
  // which will put the table's own back, so this is to be called again and again.
  bool see_to(const Node& node) {
    const std::string expression = "extract(engine_full, ' old_parts_lifetime = ([0-9]+)')";
    const std::string own = read_properties(*node.server, table_, expression).at(0);
    if (own == "0" || own == "1") return true;
    const auto change = [&](const std::string& command) {
      return alter_statement(node, table_, {command});
    };
    if (!try_to_hurry(node, change("MODIFY SETTING old_parts_lifetime = 1"))) return false;
    endings_[&node] = change(own.empty() ? "RESET SETTING old_parts_lifetime"
                                         : "MODIFY SETTING old_parts_lifetime = " + own);
    return true;
  }

 private:
  const TableName& table_;
  std::map<const Node*, std::string> endings_;
};

}  // namespace

void await_replaced_parts(Cluster& cluster, const TableName& table) {
  // Only a query that names _state lists the parts that are being removed.
  std::string query = fmt::format(
      "SELECT name FROM system.parts WHERE database = {} AND table = {} AND "
      "_state IN ('Outdated', 'Deleting')",
      literal(table.space), literal(table.table));
  // Each server runs the whole query, as a virtual column cannot be read from another.
  query = cluster.on_each_server(table.space, query);
  const auto list = [&] { return cluster.entry().select(query); };
  ShortPartLifetime lifetime(table);
  bool may_shorten = true;
  bool may_wake = true;
  await_all(list, [&] {
    for (const Node& node : cluster.nodes()) {
      may_shorten = may_shorten && lifetime.see_to(node);
      // By itself the server looks for such parts only every 30 to 300 seconds.
      may_wake = may_wake && try_to_hurry(node, fmt::format("SYSTEM START CLEANUP{} {}",
                                                            node.on_cluster, identifier(table)));
    }
  });
}

void await_dropped_tables(Cluster& cluster, const TableName& table) {
  const TableName dropped{"system", "dropped_tables"};
  const auto query = [&](const std::string& from) {
    return fmt::format(
        "SELECT table, toString(uuid) FROM {} "
        "WHERE database = {} AND startsWith(table, {}) AND endsWith(engine, 'MergeTree')",
        from, literal(table.space), literal(staging_prefix(table)));
  };
  // Only a drop that says SYNC is carried out at once, so the table is brought back for that.
  bool tried = false;
  const auto drop_again = [&] {
    if (std::exchange(tried, true)) return;
    for (const Node& node : cluster.nodes()) {
      for (const Row& row : node.server->select(query(identifier(dropped)))) {
        const std::string name = identifier(TableName{table.space, row.at(0)});
        if (try_to_hurry(node, fmt::format("UNDROP TABLE {} UUID {}{}", name, literal(row.at(1)),
                                           node.on_cluster))) {
          node.execute(fmt::format("DROP TABLE IF EXISTS {}{} SYNC", name, node.on_cluster),
                       {{"max_table_size_to_drop", "0"}});
        }
      }
    }
  };
  try {
    await_all(
        [&] { return cluster.entry().select(query(cluster.across_servers(table.space, dropped))); },
        drop_again);
  } catch (const ServerError& error) {
    if (error.code() != kAccessDenied) throw;
    log::warn(
        "{}: if it was swapped in the last minutes, its former table is still on the disk. To have "
        "that seen to, run GRANT SELECT ON system.dropped_tables for this user",
        table.text());
  }
}

}  // namespace walferry::clickhouse
