#include "clickhouse/state_table.h"

#include "base/each_of.h"
#include "clickhouse/client/errors.h"
#include "clickhouse/ddl/census.h"
#include "clickhouse/ddl/storage.h"
#include "clickhouse/encoding/binary.h"
#include "model/values.h"

namespace walferry::clickhouse {
bool StateTable::check_present(Server& server) const {
  if (!has_table(server, name_)) return false;
  const Objects objects = look_up(server, {name_});
  if (objects.all.empty()) return false;
  if (objects.all.front().marker.role != Role::kState) {
    fail(Fault::kConfig,
         "{}: walferry keeps its progress under this name, which another table has; drop or rename "
         "that table, or set destination.state_database to another database",
         name_.text());
  }
  stranded_ = is_stranded(*cluster_, objects.all.front());
  return true;
}

std::vector<StateEntry> StateTable::read_where(const std::string& condition) const {
  if (!created_ && !found_) found_ = check_present(cluster_->entry());
  if (!created_ && !found_ && !on_some_server()) return {};
  try {
    return select(condition);
  } catch (const ServerError& error) {
    if (!error.missing()) throw;
  }
  if (!on_some_server()) return {};
  // A server that is new or was wiped must not hide what the others have.
  create();
  return select(condition);
}

bool StateTable::on_some_server() const {
  return !cluster_->placement(name_.space).cluster.empty() &&
         !take_census(*cluster_, name_).sightings.empty();
}

std::vector<StateEntry> StateTable::select(const std::string& condition) const {
  std::vector<Row> rows;
  cluster_->read_pooled(name_, [&](const std::string& table, Settings settings) {
    if (stranded_) settings.emplace(settings.begin(), "skip_unavailable_shards", "0");
    rows = cluster_->entry().select(
        fmt::format("SELECT key, argMax(value, revision), toString(max(revision)) FROM {} "
                    "WHERE {} GROUP BY key ORDER BY key",
                    table, condition),
        std::move(settings));
  });
  return each_of(rows, [](const Row& row) {
    return StateEntry{row.at(0), row.at(1),
                      values::parse_number<std::uint64_t>(row.at(2)).value_or(0)};
  });
}

void StateTable::write(std::span<const StateEntry> entries) {
  if (entries.empty()) return;
  if (!created_) create();
  created_ = true;
  std::string text = fmt::format("INSERT INTO {} (key, value, revision) FORMAT RowBinary\n",
                                 cluster_->insert_target(name_, "0"));
  for (const StateEntry& entry : entries) {
    put_string(text, entry.key);
    put_string(text, entry.value);
    put_raw(text, entry.revision);
  }
  try {
    cluster_->insert(name_.space, [&](Settings settings) {
      TextBody body(text);
      cluster_->entry().insert(body, std::move(settings));
    });
  } catch (const ServerError& error) {
    if (error.missing()) created_ = false;
    throw;
  }
}

void StateTable::create() const {
  std::vector<std::string> settings = cluster_->table_settings();
  settings.insert(settings.end(), settings_.begin(), settings_.end());
  for (const Node& node : cluster_->nodes()) {
    if (check_present(*node.server) && node.on_cluster.empty()) continue;
    cluster_->refresh();
    const Census census = cluster_->sharded() ? take_census(*cluster_, name_) : Census{};
    if (!census.reached.empty() && census.sightings.size() == census.reached.size()) continue;
    // Another cluster may share the Keeper, and a table that was dropped keeps its path for some
    // minutes. So the path is a new one, unless there are replicas to join.
    Marker marker{.role = Role::kState};
    if (!census.sightings.empty()) {
      marker.id = census.sightings.front().marker.id;
    } else if (cluster_->placement(name_.space).replication == Replication::kTables) {
      marker.id = random_id();
    }
    marker.replicated = cluster_->placement(name_.space).has_replicated_engines() ? "yes" : "";
    const std::string path = marker.id.empty() ? fingerprint(identifier(name_)) : marker.id;
    const std::string engine = cluster_->engine(name_.space, path, "revision");
    run(node, database_statements(node, name_.space));
    run(node, {fmt::format(
                  "CREATE TABLE IF NOT EXISTS {}{} (key String, value String, revision UInt64, "
                  "written_at DateTime('UTC') DEFAULT now()) ENGINE = {} ORDER BY key {}COMMENT {}",
                  identifier(name_), node.on_cluster, engine,
                  settings.empty() ? "" : "SETTINGS " + join(settings) + " ",
                  literal(format_marker(marker)))});
  }
}

}  // namespace walferry::clickhouse
