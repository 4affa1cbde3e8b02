#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/log.h"
#include "config/pattern.h"
#include "model/hashing.h"
#include "model/schema.h"

// The checked configuration. Members are named as their keys, and hold the defaults.
namespace walferry {

constexpr std::size_t kMiB = std::size_t{1} << 20;

// The reader lists the words for an enumeration in its order.
enum class Mode : std::uint8_t { kLoadAndStream, kStreamOnly, kLoadOnly };
enum class OnGap : std::uint8_t { kStop, kReload };
enum class OnRemoval : std::uint8_t { kApply, kIgnore };

// How long a version is kept after it has ended.
using Retention = std::chrono::seconds;
constexpr Retention kNoHistory{0};
constexpr Retention kForever = Retention::max();

// [table."pattern"] or [sources.NAME.table."pattern"]. Columns go by their source names.
struct TableConfig {
  std::optional<std::string> name;      // A template, as SourceConfig::table_name.
  std::optional<std::string> database;  // A template, as SourceConfig::database.
  std::optional<std::vector<std::string>> key;
  std::optional<std::vector<std::string>> order_by;
  std::optional<std::string> partition_by;
  // These four are not merged by table_settings; see plan/exclusions.h.
  std::optional<std::vector<std::string>> columns;
  std::optional<std::vector<std::string>> hash_columns;
  std::optional<std::vector<std::string>> exclude_columns;
  std::optional<std::vector<std::string>> include_columns;
  std::map<std::string, std::string> column_types;
  std::map<std::string, std::string> column_names;
  std::optional<OnRemoval> truncate;
  std::optional<OnRemoval> on_delete;  // `delete`
  std::optional<OnRemoval> drop_partition;
  std::optional<Retention> history;
  std::optional<std::chrono::seconds> max_staleness;

  bool operator==(const TableConfig&) const = default;
};

struct TableRule {
  TablePattern pattern;
  TableConfig settings;
  // Written under this source, and not at the top of the file for all of them.
  bool own = false;

  bool operator==(const TableRule&) const = default;
};

// [sources.NAME]
struct SourceConfig {
  std::string name;
  std::string url;                   // Holds secrets.
  std::string password_command;      // May hold secrets. Empty means none.
  std::vector<TablePattern> tables;  // Empty means every table, or all that `publication` has.
  std::vector<TablePattern> exclude_tables;
  std::string publication;  // Empty means that walferry keeps its own.
  // Templates over {source}, {schema} and {table}. An empty table_name turns public.t into t and
  // app.t into app_t.
  std::string database = "{source}";
  std::string table_name;
  Mode mode = Mode::kLoadAndStream;
  OnGap on_gap = OnGap::kStop;
  OnRemoval truncate = OnRemoval::kApply;
  OnRemoval on_delete = OnRemoval::kApply;  // `delete`
  OnRemoval drop_partition = OnRemoval::kApply;
  Retention history = kNoHistory;
  // Past this much retained WAL the slot is given up; 0 means never.
  std::uint64_t max_retained_wal = 0;
  // From the least specific to the most.
  std::vector<TableRule> table_rules;
  // [types]: by a PostgreSQL type's name, what column_types would say of each column that has it.
  std::map<std::string, std::string> types;
  // From the top of the file. It is there if any of `table_rules` hashes a column.
  HashSecret hash_secret;

  bool operator==(const SourceConfig&) const = default;
};

enum class UnifiedKind : std::uint8_t { kTable, kView };

// [unified."database.table"]
struct UnifiedConfig {
  // With `*` as the table, every matching source table is unified under its usual name.
  TableName name;
  // `table` or `tables.SOURCE`, for each source that takes part. A wildcard in the schema makes
  // each schema a member of its own.
  std::map<std::string, TablePattern> members;
  // Whether `sources` or `tables` listed them, so that each must have the table.
  bool members_are_listed = false;
  UnifiedKind kind = UnifiedKind::kTable;
  bool keep_source_tables = true;
  std::string hash_key;
  // A template. Empty means {source}, or {source}.{schema} where the schema has a wildcard.
  std::string record_source;
  // Values of record_source whose rows are to be removed.
  std::vector<std::string> evict;
  std::optional<std::vector<std::string>> order_by;
  std::optional<std::string> partition_by;
  // Each member keeps a history for at least this long.
  Retention history = kNoHistory;

  bool operator==(const UnifiedConfig&) const = default;
};

struct ClickHouseConfig {
  // [destination] cluster, cluster_urls, replicated, insert_quorum, ca_file
  std::string cluster;
  // Every server's HTTP address, for DDL where ON CLUSTER is not available. Holds secrets.
  std::vector<std::string> cluster_urls;
  std::optional<bool> replicated;  // Unset means: if some shard has more than one replica.
  std::string insert_quorum = "auto";
  std::string ca_file;
  std::optional<bool> compress;  // Unset means: unless the server is on loopback.

  bool operator==(const ClickHouseConfig&) const = default;
};

struct BigQueryConfig {
  // [destination] location, credentials_file, rest_endpoint, storage_endpoint, token_endpoint
  std::string location;
  std::string credentials_file;
  std::string rest_endpoint;
  std::string storage_endpoint;
  std::string token_endpoint;
  std::chrono::seconds max_staleness{0};

  bool operator==(const BigQueryConfig&) const = default;
};

// [local]: the ClickHouse that `run` starts when there is no destination URL.
struct LocalConfig {
  std::string data = "walferry-data";
  std::uint16_t http_port = 0;  // 0 means the usual port, or the next free one.
  std::uint16_t tcp_port = 0;

  bool operator==(const LocalConfig&) const = default;
};

// [destination]
struct DestinationConfig {
  std::string url;  // Holds secrets. Empty means a local ClickHouse.
  std::optional<std::chrono::milliseconds> sync_interval;  // Unset is "auto".
  std::size_t batch_rows = 200'000;
  std::optional<double> inserts_per_second;  // Unset means the destination's own default.
  std::string state_database = "walferry";
  std::chrono::milliseconds timeout{60'000};  // How long a request may make no progress.
  // `native_arrays` is true, or is false. Left out, it is as the table's typing has it.
  bool native_arrays = false;
  bool text_arrays = false;
  bool clickpipes_columns = false;
  bool fresh = false;
  // How long delete markers are kept. `true` is one hour; unset or `false` is for ever.
  std::optional<std::chrono::seconds> purge_deleted_rows;
  ClickHouseConfig clickhouse;
  BigQueryConfig bigquery;

  bool operator==(const DestinationConfig&) const = default;
};

// [load]
struct LoadConfig {
  std::size_t threads = 4;
  std::size_t rows_per_range = 250'000;
  std::size_t tables_at_once = 4;  // For each source.

  bool operator==(const LoadConfig&) const = default;
};

// [stream]
struct StreamConfig {
  std::size_t buffer = 64 * kMiB;  // Changes waiting for the destination, over all sources.
  // Open transactions, over all sources; the rest is on disk.
  std::size_t spool_memory = 16 * kMiB;
  std::string spool_directory;  // Empty means $TMPDIR, or else /var/tmp.
  std::size_t max_row_size = 256 * kMiB;
  // How much of a backlog is decoded at once; 0 means that it is always streamed.
  std::uint64_t catch_up_window = 512 * kMiB;
  std::chrono::milliseconds checkpoint_interval{5'000};
  std::chrono::milliseconds catalog_interval{1'000};
  std::chrono::milliseconds timeout{60'000};  // How long a source may stay silent.
  // Of one connection's time at each source, for the tables that are copied again.
  double recopy_share = 0.05;
  // Of the destination's time, for sealing the histories of all sources.
  double snapshot_share = 0.1;
  // How much WAL, and if set how long, one table's trouble may hold back the slot. After that its
  // changes are given up, and the table is loaded again.
  std::uint64_t max_held_wal = 1024 * kMiB;
  std::optional<std::chrono::milliseconds> max_table_hold;
  // How long after a source's last change the destination is left alone. Unset is "off".
  std::optional<std::chrono::milliseconds> idle_after = std::chrono::seconds(15);

  bool operator==(const StreamConfig&) const = default;
};

[[nodiscard]] std::string spool_directory(const StreamConfig& stream);

// [dogstatsd]
struct DogStatsdConfig {
  std::string url;  // udp://host:port or unix:///path. Empty means that nothing is sent.
  std::chrono::milliseconds interval{10'000};
  std::vector<std::string> tags;

  bool operator==(const DogStatsdConfig&) const = default;
};

struct Config {
  std::string name = "main";
  std::string listen = "127.0.0.1:9470";  // Empty is "off".
  bool listen_is_default = true;
  std::string token;  // A secret. Empty means none.
  log::Level log_level = log::Level::kInfo;
  log::Format log_format = log::Format::kText;
  DestinationConfig destination;
  LocalConfig local;
  LoadConfig load;
  StreamConfig stream;
  DogStatsdConfig dogstatsd;
  std::vector<SourceConfig> sources;
  std::vector<UnifiedConfig> unified;
};

}  // namespace walferry
