#pragma once

#include <array>
#include <initializer_list>
#include <string_view>

#include "config/node.h"
#include "config/words.h"

// Every key that a configuration may have.
namespace walferry::keys {

template <typename... Texts>
constexpr std::array<std::string_view, sizeof...(Texts)> list(Texts... texts) {
  return {texts...};
}

constexpr auto kTop =
    list("name", "listen", "token", "log_level", "log_format", "destination", "sources", "unified",
         "local", "load", "stream", "dogstatsd", "hash_secret");
// Under a source, or at the top of the file for all of them.
constexpr auto kAnySource =
    list("tables", "exclude_tables", "publication", "database", "table_name", "mode", "on_gap",
         "truncate", "delete", "drop_partition", "history", "max_retained_wal", "table", "types");
constexpr auto kOneSource = list("url", "password_command");
constexpr auto kTable =
    list("name", "database", "key", "order_by", "partition_by", "columns", "hash_columns",
         "exclude_columns", "include_columns", "column_types", "column_names", "truncate", "delete",
         "drop_partition", "history", "max_staleness");
constexpr auto kUnified =
    list("table", "tables", "sources", "kind", "keep_source_tables", "hash_key", "record_source",
         "evict", "order_by", "partition_by", "history");
constexpr auto kDestination = list("url", "sync_interval", "batch_rows", "inserts_per_second",
                                   "state_database", "timeout", "native_arrays");
constexpr auto kClickHouse = list("fresh", "clickpipes_columns", "purge_deleted_rows", "compress");
constexpr auto kClickHouseServer =
    list("cluster", "cluster_urls", "replicated", "insert_quorum", "ca_file");
constexpr auto kBigQuery = list("location", "credentials_file", "rest_endpoint", "storage_endpoint",
                                "token_endpoint", "max_staleness");
constexpr auto kLocal = list("data", "http_port", "tcp_port");
constexpr auto kLoad = list("threads", "rows_per_range", "tables_at_once");
constexpr auto kStream =
    list("buffer", "spool_memory", "spool_directory", "max_row_size", "checkpoint_interval",
         "catalog_interval", "timeout", "catch_up_window", "max_held_wal", "max_table_hold",
         "recopy_share", "snapshot_share", "idle_after");
constexpr auto kDogStatsd = list("url", "interval", "tags");

// Refuses anything but a section with keys from these lists, and says what was probably meant.
void allow_only(const Node& section, std::initializer_list<Words> lists);
// Refuses the first of these keys that the section has.
void forbid(const Node& section, Words list, std::string_view reason);

}  // namespace walferry::keys
