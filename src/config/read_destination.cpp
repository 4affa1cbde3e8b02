#include "config/keys.h"
#include "config/sections.h"
#include "config/values.h"

namespace walferry {
namespace {

using namespace std::chrono_literals;

void forbid_other_kinds(const Node& section, DestinationKind kind) {
  if (kind == DestinationKind::kBigQuery) {
    const char* reason = "it applies to ClickHouse, and the destination is BigQuery";
    keys::forbid(section, keys::kClickHouse, reason);
    keys::forbid(section, keys::kClickHouseServer, reason);
    return;
  }
  keys::forbid(section, keys::kBigQuery,
               "it applies to BigQuery, and the destination is ClickHouse");
  if (kind == DestinationKind::kLocal) {
    keys::forbid(section, keys::kClickHouseServer,
                 "it applies to a server of your own, and there is no `url`");
  }
}

ClickHouseConfig read_clickhouse(const Node& section) {
  ClickHouseConfig config;
  if (const Node* n = section.find("cluster")) config.cluster = as_text(*n);
  if (const Node* n = section.find("cluster_urls")) {
    if (config.cluster.empty()) n->refuse("it needs `cluster`, the cluster's name; add that");
    for (const Node* item : as_list(*n))
      config.cluster_urls.push_back(as_url(*item, clickhouse_url));
  }
  if (const Node* n = section.find("replicated"); n != nullptr && !is_word(*n, "auto")) {
    config.replicated = as_bool(*n);
  }
  if (const Node* n = section.find("insert_quorum"); n != nullptr && !is_word(*n, "auto")) {
    config.insert_quorum = std::to_string(as_integer(*n, 0, 100));
  }
  if (const Node* n = section.find("compress"); n != nullptr && !is_word(*n, "auto")) {
    config.compress = as_bool(*n);
  }
  if (const Node* n = section.find("ca_file")) config.ca_file = as_file(*n);
  return config;
}

BigQueryConfig read_bigquery(const Node& section) {
  BigQueryConfig config;
  if (const Node* n = section.find("location")) config.location = as_text(*n);
  if (const Node* n = section.find("credentials_file")) config.credentials_file = as_file(*n);
  if (const Node* n = section.find("rest_endpoint"))
    config.rest_endpoint = as_url(*n, HttpUrl::parse);
  if (const Node* n = section.find("storage_endpoint")) config.storage_endpoint = as_url(*n);
  if (const Node* n = section.find("token_endpoint"))
    config.token_endpoint = as_url(*n, HttpUrl::parse);
  if (const Node* n = section.find("max_staleness")) {
    config.max_staleness = as_seconds(*n, kLongestAge);
  }
  return config;
}

bool read_fresh(const Node& node, const ClickHouseConfig& clickhouse) {
  const bool fresh = as_bool(node);
  if (fresh && (!clickhouse.cluster.empty() || clickhouse.replicated.value_or(false))) {
    node.refuse(
        "it keeps rows in one server's memory, and with `cluster` or `replicated` readers could "
        "land on another; remove it");
  }
  return fresh;
}

std::optional<std::chrono::seconds> read_purge(const Node& node) {
  if (is_word(node, "true")) return 1h;
  if (is_word(node, "false")) return std::nullopt;
  return as_seconds(node, kLongestAge);
}

}  // namespace

DestinationConfig read_destination(const Node& section) {
  keys::allow_only(
      section, {keys::kDestination, keys::kClickHouse, keys::kClickHouseServer, keys::kBigQuery});
  DestinationConfig config;
  if (const Node* n = section.find("url")) config.url = as_url(*n, check_destination_url);
  forbid_other_kinds(section, destination_kind(config.url));

  if (const Node* n = section.find("sync_interval"); n != nullptr && !is_word(*n, "auto")) {
    config.sync_interval = as_duration(*n, 1ms, 24h);
  }
  if (const Node* n = section.find("batch_rows"))
    config.batch_rows = as_integer(*n, 1, 100'000'000);
  if (const Node* n = section.find("inserts_per_second"); n != nullptr && !is_word(*n, "auto")) {
    config.inserts_per_second = as_real(*n, 0.01, 10'000);
  }
  if (const Node* n = section.find("state_database")) config.state_database = as_text(*n);
  if (const Node* n = section.find("timeout")) config.timeout = as_duration(*n, 100ms, 24h);
  if (const Node* n = section.find("native_arrays")) config.native_arrays = as_bool(*n);
  if (const Node* n = section.find("clickpipes_columns")) config.clickpipes_columns = as_bool(*n);
  if (const Node* n = section.find("purge_deleted_rows"))
    config.purge_deleted_rows = read_purge(*n);
  config.clickhouse = read_clickhouse(section);
  if (const Node* n = section.find("fresh")) config.fresh = read_fresh(*n, config.clickhouse);
  config.bigquery = read_bigquery(section);
  return config;
}

}  // namespace walferry
