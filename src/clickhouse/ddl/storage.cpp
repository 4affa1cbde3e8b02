#include "clickhouse/ddl/storage.h"

#include <algorithm>
#include <cctype>

#include "base/error.h"
#include "clickhouse/client/sql.h"

namespace walferry::clickhouse {
namespace {

constexpr const char* kWideYears = "1-9999";
constexpr const char* kNarrowYears = "1900-2299";
constexpr const char* kWideDates = "DateTime64";
constexpr const char* kNarrowDates = "Date32";

// ClickHouse names files after tables, with three characters for each unusual byte.
std::size_t escaped_size(std::string_view name) {
  std::size_t size = 0;
  for (const unsigned char c : name) size += c < 0x80 && (std::isalnum(c) != 0 || c == '_') ? 1 : 3;
  return size;
}

void check_name_length(const TableName& table) {
  constexpr std::size_t kLongest = 213;
  const std::size_t size = escaped_size(table.space) + escaped_size(current_view(table).table);
  if (size > kLongest) {
    fail(Fault::kConfig,
         "{}: with its view's suffix, this name takes {} characters in ClickHouse's files, where "
         "{} fit; set a shorter `name` for the table",
         table.text(), size, kLongest);
  }
}

// `properties` has its engine, order and partitioning.
std::string describe_mismatch(const StoredColumns& columns, const Row& properties,
                              const Design& design) {
  const std::string engine = properties.at(0).substr(0, properties.at(0).find(" ORDER BY"));
  const std::string& order = properties.at(1);
  const std::string& partitioning = properties.at(2);
  const std::string arguments = fmt::format("{}, {})", kVersion, kIsDeleted);
  StoredColumns claimed = columns;
  if (find_column(columns, kExactColumn) == nullptr) claimed.push_back(exact_column());
  if (std::string misfit = describe_misfit(claimed, design); !misfit.empty()) return misfit;
  if (engine.find("ReplacingMergeTree(") == std::string::npos ||
      engine.find(arguments) == std::string::npos) {
    return fmt::format("its engine is {}, not ReplacingMergeTree({}", engine, arguments);
  }
  if (squeezed(order) != squeezed(join(design.order))) {
    return fmt::format("it is ordered by ({}), not ({})", order, join(design.order));
  }
  if (squeezed(partitioning) != squeezed(design.partition_by)) {
    return fmt::format(R"(it is partitioned by "{}", and partition_by is "{}")", partitioning,
                       design.partition_by);
  }
  for (const StoredColumn& column : columns) {
    if (column.fill.empty() && !column.is_exact() &&
        find_column(design.columns, column.name) == nullptr) {
      return fmt::format("it has the extra column {}", column.name);
    }
  }
  return {};
}

void check_claimable(Server& server, const Object& table, const Design& design, bool replicated) {
  const Row properties =
      read_properties(server, table.name, "engine_full, sorting_key, partition_key, engine");
  // Reading from another engine could reach outside the server, or consume a queue.
  if (!properties.at(3).ends_with("MergeTree")) refuse_taken(table);
  const StoredColumns columns = read_columns(server, table.name);
  if (is_pipes(columns)) {
    fail(Fault::kConfig,
         "{}: this ClickHouse table is a ClickPipes or PeerDB pipe's; take it over with `walferry "
         "adopt`, or choose another `name` or `database`",
         table.name.text());
  }
  if (has_rows(server, table.name)) {
    fail(Fault::kConfig,
         "{}: this ClickHouse table holds rows and is not walferry's; drop or rename it, or choose "
         "another `name` or `database`",
         table.name.text());
  }
  const std::string mismatch = replicated && !properties.at(3).starts_with("Replicated")
                                   ? "its engine would keep the rows on one replica"
                                   : describe_mismatch(columns, properties, design);
  if (!mismatch.empty()) {
    fail(Fault::kConfig,
         "{}: an empty table of this name is in ClickHouse, but {}; drop it and walferry makes its "
         "own, or choose another `name` or `database`",
         table.name.text(), mismatch);
  }
}

// Sorted integers differ little from row to row. Their differences compress faster, and to almost
// nothing.
std::string codec_clause(const Design& design, const StoredColumn& column) {
  const auto leading = std::ranges::find_if(
      design.order, [](const std::string& name) { return name != kRecordSource; });
  if (leading == design.order.end() || *leading != column.name) return {};
  const bool whole_number = column.type == "Int32" || column.type == "Int64";
  return whole_number ? fmt::format(" {}", kKeyCodec) : "";
}

std::string create_statement(Cluster& cluster, const Node& node, const TableName& name,
                             const Design& design, const Marker& marker) {
  std::vector<std::string> columns;
  for (const StoredColumn& column : design.columns) {
    columns.push_back(column.definition() + codec_clause(design, column));
  }
  columns.insert(columns.end(), design.indexes.begin(), design.indexes.end());
  std::vector<std::string> settings = cluster.table_settings();
  if (design.nullable_order) settings.emplace_back("allow_nullable_key = 1");
  for (const std::string& setting : design.settings) {
    const std::string start = setting.substr(0, setting.find('='));
    std::erase_if(settings, [&](const std::string& ours) { return ours.starts_with(start); });
    settings.push_back(setting);
  }

  const std::string arguments = marker.pipe == kShowsDeleted
                                    ? std::string(kVersion)
                                    : fmt::format("{}, {}", kVersion, kIsDeleted);
  std::string text = fmt::format(
      "CREATE TABLE IF NOT EXISTS {}{} (\n  {}\n) ENGINE = {}\n", identifier(name), node.on_cluster,
      join(columns, ",\n  "),
      design.keeps_versions ? "MergeTree" : cluster.engine(name.space, marker.id, arguments));
  if (!design.partition_by.empty()) text += "PARTITION BY (" + design.partition_by + ")\n";
  text += "ORDER BY (" + identifiers(design.order) + ")\n";
  if (!settings.empty()) text += "SETTINGS " + join(settings) + "\n";
  return text + "COMMENT " + literal(format_marker(marker));
}

}  // namespace

std::string squeezed(std::string expression) {
  std::erase_if(expression,
                [](char c) { return std::string_view(" `\"\\()").find(c) != std::string::npos; });
  return expression;
}

bool is_pipes(const StoredColumns& columns) {
  return find_column(columns, kPipeVersion) != nullptr && find_column(columns, kVersion) == nullptr;
}

Marker make_marker(Cluster& cluster, const TableSpec& spec, const Design& design,
                   const std::string& id) {
  const Features& features = cluster.features();
  const bool time64 = features.time_type && design.types == design_table(spec, features).types;
  const char* date_type = features.wide_dates ? kWideDates : kNarrowDates;
  return {.role = spec.record_source ? Role::kUnified : Role::kTable,
          .id = id,
          .owner = spec.record_source ? "" : spec.owner,
          .layout = design.layout,
          .shards = cluster.shards(),
          .hash_key = spec.hash_key,
          .years = features.wide_timestamps ? kWideYears : kNarrowYears,
          .time_type = time64 ? "Time64" : "",
          .date_type = spec.native_types ? date_type : "",
          .pipe = std::string(spec.pipe_types ? kShowsDeleted : ""),
          .replicated = cluster.placement(spec.name.space).has_replicated_engines() ? "yes" : ""};
}

bool is_stranded(Cluster& cluster, const Object& table) {
  const Placement placement = cluster.placement(table.name.space);
  return placement.has_replicated_engines() && placement.can_lag() &&
         !table.engine.starts_with("Replicated") && table.marker.replicated.empty();
}

Error stranded_error(const Object& unified) {
  return {Fault::kConfig,
          fmt::format("{}: the server has replicas, but this table's engine keeps each row on one "
                      "of them; drop the table, and every source loads it again",
                      unified.name.text())};
}

Features features_for(const Cluster& cluster, const Marker& marker) {
  Features features = cluster.features();
  if (!marker.years.empty()) features.wide_timestamps = marker.years == kWideYears;
  if (!marker.date_type.empty()) features.wide_dates = marker.date_type == kWideDates;
  features.padded_keys = marker.role == Role::kUnified && marker.date_type.empty();
  if (!marker.time_type.empty() && cluster.entry().facts().settings.allows(kTimeSetting, "1")) {
    features.time_type = true;
  }
  return features;
}

std::string sign_of_replicas(Cluster& cluster, Server& server, const TableName& table) {
  if (cluster.sharded() || cluster.placement(table.space).replication == Replication::kTables) {
    return "the destination is a cluster";
  }
  if (!cluster.placement(table.space).creation.empty()) {
    return "its database would be made Replicated, as others there are";
  }
  const std::vector<Row> signs = server.select(
      fmt::format("SELECT 'the server is ClickHouse Cloud' FROM system.settings "
                  "WHERE name = 'cloud_mode' AND value = '1' "
                  "UNION ALL SELECT 'its database has the engine ' || engine FROM system.databases "
                  "WHERE name = {0} AND match(engine, '^(Replicated|Shared)') "
                  "UNION ALL SELECT 'it has the engine ' || engine FROM system.tables "
                  "WHERE database = {0} AND name = {1} AND match(engine, '^(Replicated|Shared)')",
                  literal(table.space), literal(table.table)));
  return signs.empty() ? "" : signs.front().at(0);
}

void check_names_free(Cluster& cluster, Server& server, const TableSpec& spec, const Design& design,
                      const Objects& objects) {
  check_name_length(spec.name);
  if (const std::string sign = spec.fresh ? sign_of_replicas(cluster, server, spec.name) : "";
      !sign.empty()) {
    fail(
        Fault::kConfig,
        "{}: destination.fresh keeps rows in one server's memory, but {}, so readers could land on "
        "a replica without them; remove `fresh`",
        spec.name.text(), sign);
  }
  static_cast<void>(cluster.across_shards(spec.name));
  if (const Object* table = objects.find(cluster.storage(spec.name))) {
    const Marker& marker = table->marker;
    const bool ours = spec.record_source
                          ? marker.role == Role::kUnified
                          : marker.role == Role::kTable && marker.owner == spec.owner;
    if (marker.role == Role::kForeign) {
      check_claimable(server, *table, design,
                      cluster.placement(spec.name.space).has_replicated_engines());
    } else if (!ours) {
      refuse_taken(*table);
    } else if (spec.record_source && is_stranded(cluster, *table)) {
      throw stranded_error(*table);
    }
  }
  check_derived_names(cluster, spec.name, objects);
}

std::vector<std::string> database_statements(const Node& node, const std::string& database) {
  // Even with IF NOT EXISTS the statement needs a privilege that the user may lack.
  if (node.on_cluster.empty() && has_database(*node.server, database)) return {};
  const Placement placement = node.cluster->placement(database);
  if (!placement.refusal.empty()) throw Error(Fault::kConfig, placement.refusal);
  return {"CREATE DATABASE IF NOT EXISTS " + identifier(database) + node.on_cluster +
          placement.creation};
}

std::vector<std::string> claim_statements(Cluster& cluster, const Node& node, const TableName& name,
                                          const Object* present, const Design& design,
                                          const Marker& marker, bool database_seen) {
  std::vector<std::string> statements;
  if (present == nullptr) {
    if (!database_seen) statements = database_statements(node, name.space);
    statements.push_back(create_statement(cluster, node, name, design, marker));
    return statements;
  }
  if (const auto settings = cluster.table_settings(); !settings.empty()) {
    statements.push_back(alter_statement(node, name, {"MODIFY SETTING " + join(settings)}));
  }
  if (design.has_exact()) {
    statements.push_back(
        alter_statement(node, name, {"ADD COLUMN IF NOT EXISTS " + exact_column().definition()}));
  }
  statements.push_back(
      alter_statement(node, name, {"MODIFY COMMENT " + literal(format_marker(marker))}));
  return statements;
}

std::string alter_statement(const Node& node, const TableName& table,
                            const std::vector<std::string>& commands) {
  return fmt::format("ALTER TABLE {}{} {}", identifier(table), node.on_cluster, join(commands));
}

void run(const Node& node, const std::vector<std::string>& statements) {
  for (const std::string& statement : statements) {
    // With 2, a replica that is down fails the statement. So does 3 on some releases, while on
    // others it waits for no replica at all. `await_replicas` waits for those that are up.
    node.execute(statement, {{"alter_sync", "1"}, {"data_type_default_nullable", "0"}});
  }
}

void rename(const Node& node, const TableName& from, const TableName& to) {
  run(node,
      {fmt::format("RENAME TABLE {} TO {}{}", identifier(from), identifier(to), node.on_cluster)});
}

std::shared_ptr<const TableTarget> make_target(const Cluster& cluster, const TableSpec& spec,
                                               const Marker& marker, const TableName& table,
                                               const StoredColumns& actual) {
  const Features features = features_for(cluster, marker);
  const Design design = design_table(spec, features);
  std::vector<Codec> codecs;
  for (std::size_t position = 0; position < spec.columns.size(); ++position) {
    const Column& column = spec.columns[position];
    const StoredColumn* stored = find_column(actual, column.name);
    const auto type = stored != nullptr ? parse_type(stored->type) : std::nullopt;
    // Where the table has no such column, the server refuses the insert and says why.
    const bool fits = type && (convertible(column.type, *type) ||
                               (spec.pipe_types && pipe_column_takes(column.type, *type)));
    codecs.emplace_back(spec, position, fits ? *type : design.types[position], features);
  }
  return std::make_shared<TableTarget>(spec, marker.id, table, std::move(codecs));
}

}  // namespace walferry::clickhouse
