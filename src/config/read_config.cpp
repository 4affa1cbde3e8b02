#include <sys/un.h>

#include <algorithm>
#include <utility>

#include "config/keys.h"
#include "config/sections.h"
#include "config/values.h"

namespace walferry {
namespace {

using namespace std::chrono_literals;

constexpr std::uint64_t kKiB = 1024;
constexpr std::uint64_t kGiB = std::uint64_t{1} << 30;
constexpr std::size_t kMaxNameBytes = 63;
constexpr std::uint16_t kAgentPort = 8125;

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
  section.read("cluster", config.cluster, as_text);
  if (const Node* n = section.find("cluster_urls")) {
    if (config.cluster.empty()) n->refuse("it needs `cluster`, the cluster's name; add that");
    for (const Node* item : as_list(*n))
      config.cluster_urls.push_back(as_checked_url(*item, clickhouse_url));
  }
  section.read("replicated", config.replicated, or_auto(as_bool));
  if (const Node* n = section.find("insert_quorum"); n != nullptr && !is_word(*n, "auto")) {
    config.insert_quorum = std::to_string(as_integer(*n, 0, 100));
  }
  section.read("compress", config.compress, or_auto(as_bool));
  section.read("ca_file", config.ca_file, as_file);
  return config;
}

BigQueryConfig read_bigquery(const Node& section) {
  BigQueryConfig config;
  section.read("location", config.location, as_text);
  section.read("credentials_file", config.credentials_file, as_file);
  section.read("rest_endpoint", config.rest_endpoint, as_checked_url, HttpUrl::parse);
  section.read("storage_endpoint", config.storage_endpoint, as_url);
  section.read("token_endpoint", config.token_endpoint, as_checked_url, HttpUrl::parse);
  section.read("max_staleness", config.max_staleness, as_seconds, kLongestAge);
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

DestinationConfig read_destination(const Node& section) {
  keys::allow_only(
      section, {keys::kDestination, keys::kClickHouse, keys::kClickHouseServer, keys::kBigQuery});
  DestinationConfig config;
  section.read("url", config.url, as_checked_url, check_destination_url);
  forbid_other_kinds(section, destination_kind(config.url));

  section.read("sync_interval", config.sync_interval, or_auto(as_duration), 1ms, 24h);
  section.read("batch_rows", config.batch_rows, as_integer, 1, 100'000'000);
  section.read("inserts_per_second", config.inserts_per_second, or_auto(as_real), 0.01, 10'000);
  section.read("state_database", config.state_database, as_text);
  section.read("timeout", config.timeout, as_duration, 100ms, 24h);
  section.read("native_arrays", config.native_arrays, as_bool);
  config.text_arrays = section.find("native_arrays") != nullptr && !config.native_arrays;
  section.read("clickpipes_columns", config.clickpipes_columns, as_bool);
  section.read("purge_deleted_rows", config.purge_deleted_rows, read_purge);
  config.clickhouse = read_clickhouse(section);
  section.read("fresh", config.fresh, read_fresh, config.clickhouse);
  config.bigquery = read_bigquery(section);
  return config;
}

// Gives udp://host:port or unix:///path.
std::string complete_agent_url(const Node& blame, std::string_view url,
                               std::uint16_t default_port) {
  constexpr std::string_view kUnix = "unix://";
  if (url.starts_with("unix:///") && url.size() - kUnix.size() < sizeof sockaddr_un::sun_path) {
    return std::string(url);
  }
  if (url.starts_with("udp://")) url.remove_prefix(url.find("//") + 2);
  // Kubernetes gives a node's IPv6 address bare.
  const bool bare_ipv6 = std::ranges::count(url, ':') > 1 && !url.starts_with('[');
  auto address = HostPort::parse(bare_ipv6 ? fmt::format("[{}]", url) : std::string(url));
  if (!address || address->host.empty() || address->port == 0) {
    blame.refuse(fmt::format("the Agent's address must be udp://host:8125 or unix:///path, not {}",
                             shown(url)));
  }
  address->port = address->port.value_or(default_port);
  return "udp://" + address->text();
}

// In the order of Datadog's own clients.
std::string read_agent_url(const Node& section) {
  if (const Node* n = section.find("url"); n != nullptr && !is_word(*n, "auto")) {
    return is_word(*n, "off") ? "" : complete_agent_url(*n, as_url(*n), kAgentPort);
  }
  const auto from = [](const char* name) {
    return Node{.kind = Node::Kind::kText, .place = name, .text = environment(name)};
  };
  if (const Node url = from("DD_DOGSTATSD_URL"); !url.text.empty()) {
    return complete_agent_url(url, url.text, kAgentPort);
  }
  const Node host = from("DD_AGENT_HOST");
  const Node port = from("DD_DOGSTATSD_PORT");
  return complete_agent_url(
      host, host.text.empty() ? "127.0.0.1" : host.text,
      port.text.empty() ? kAgentPort : static_cast<std::uint16_t>(as_integer(port, 1, 65535)));
}

void add_environment_tags(std::vector<std::string>& tags) {
  for (const auto& [variable, tag] :
       {std::pair("DD_ENV", "env:"), std::pair("DD_SERVICE", "service:"),
        std::pair("DD_VERSION", "version:"), std::pair("DD_ENTITY_ID", "dd.internal.entity_id:")}) {
    if (const std::string value = environment(variable); !value.empty())
      tags.push_back(tag + value);
  }
  const std::string listed = environment("DD_TAGS");
  for (std::string_view rest = listed; !rest.empty();) {
    if (const std::string_view tag = take_until(rest, ", "); !tag.empty()) tags.emplace_back(tag);
  }
}

DogStatsdConfig read_dogstatsd(const Node& section) {
  keys::allow_only(section, {keys::kDogStatsd});
  DogStatsdConfig config;
  config.url = read_agent_url(section);
  section.read("interval", config.interval, as_duration, 100ms, 1h);
  section.read("tags", config.tags, as_texts);
  add_environment_tags(config.tags);
  return config;
}

std::string read_name(const Node& node) {
  std::string name = as_text(node);
  if (name.size() > kMaxNameBytes || !std::ranges::all_of(name, is_bare)) {
    node.refuse("it may have up to 63 letters, digits, _ and -, and nothing else");
  }
  return name;
}

LocalConfig read_local(const Node& section) {
  keys::allow_only(section, {keys::kLocal});
  const auto as_port = [](const Node& n) {
    return static_cast<std::uint16_t>(as_integer(n, 0, 65535));
  };
  LocalConfig config;
  section.read("data", config.data, as_text);
  section.read("http_port", config.http_port, as_port);
  section.read("tcp_port", config.tcp_port, as_port);
  if (config.tcp_port != 0 && config.tcp_port == config.http_port) {
    section.find("tcp_port")->refuse("it is the same as http_port; choose another");
  }
  return config;
}

LoadConfig read_load(const Node& section) {
  keys::allow_only(section, {keys::kLoad});
  LoadConfig config;
  section.read("threads", config.threads, as_integer, 1, 256);
  section.read("rows_per_range", config.rows_per_range, as_integer, 1, 100'000'000);
  section.read("tables_at_once", config.tables_at_once, as_integer, 1, 256);
  return config;
}

StreamConfig read_stream(const Node& section) {
  keys::allow_only(section, {keys::kStream});
  StreamConfig config;
  section.read("buffer", config.buffer, as_size, 64 * kKiB, 64 * kGiB);
  section.read("spool_memory", config.spool_memory, as_size, 0, 64 * kGiB);
  section.read("spool_directory", config.spool_directory, as_folder);
  section.read("max_row_size", config.max_row_size, as_size, kKiB, kGiB);
  if (const Node* n = section.find("catch_up_window")) {
    config.catch_up_window = is_word(*n, "off") ? 0 : as_size(*n, 16 * kKiB, 64 * kGiB);
  }
  section.read("checkpoint_interval", config.checkpoint_interval, as_duration, 10ms, 1h);
  section.read("catalog_interval", config.catalog_interval, as_duration, 10ms, 1h);
  section.read("timeout", config.timeout, as_duration, 1s, 24h);
  section.read("recopy_share", config.recopy_share, as_real, 0.0001, 1);
  section.read("snapshot_share", config.snapshot_share, as_real, 0.001, 1);
  section.read("max_held_wal", config.max_held_wal, as_size, kMiB, 1024 * kGiB);
  section.read("max_table_hold", config.max_table_hold, as_duration, 1s, 24h);
  if (const Node* n = section.find("idle_after")) {
    config.idle_after = is_word(*n, "off") ? std::nullopt : std::optional(as_duration(*n, 1s, 24h));
  }
  return config;
}

}  // namespace

std::string spool_directory(const StreamConfig& stream) {
  if (!stream.spool_directory.empty()) return stream.spool_directory;
  // Not /tmp, which is often memory.
  const std::string temporary = environment("TMPDIR");
  return temporary.empty() ? "/var/tmp" : temporary;
}

void read_logging(const Node& root, Config& config) {
  if (const Node* n = root.find("log_level")) {
    using enum log::Level;
    constexpr std::array kLevels = {kDebug, kInfo, kWarn, kWarn, kError};
    config.log_level =
        kLevels.at(as_word(*n, keys::list("debug", "info", "warning", "warn", "error")));
  }
  root.read("log_format", config.log_format, as_choice<log::Format>, keys::list("text", "json"));
}

std::string read_listen(const Node& node) {
  if (is_word(node, "off") || is_word(node, "false")) return "";
  const std::string text = node.kind == Node::Kind::kNumber ? node.text : as_text(node);
  const bool only_port = std::ranges::all_of(text, is_digit);
  auto address = HostPort::parse(only_port ? "127.0.0.1:" + text : text);
  if (!address || !address->port) {
    node.refuse(
        fmt::format(R"(it must be like "127.0.0.1:9470" or "0.0.0.0:9470", or "off", not {})",
                    shown(node.text)));
  }
  if (address->host.empty()) address->host = "0.0.0.0";
  return address->text();
}

std::string read_token(const Node& root) {
  constexpr std::size_t kShortest = 16;
  const Node* given = root.find("token");
  const Node variable{.place = "WALFERRY_TOKEN"};
  std::string token(trim(given == nullptr ? environment("WALFERRY_TOKEN") : as_text(*given)));
  const bool printable = std::ranges::all_of(token, [](char c) { return c > ' ' && c <= '~'; });
  if (!token.empty() && (token.size() < kShortest || !printable)) {
    (given == nullptr ? variable : *given)
        .refuse(
            "a token is at least 16 ASCII characters with no space; `openssl rand -hex 16` "
            "makes one");
  }
  return token;
}

Config read_config(const Node& root) {
  keys::allow_only(root, {keys::kTop, keys::kAnySource});
  Config config;
  root.read("name", config.name, read_name);
  root.read("listen", config.listen, read_listen);
  config.listen_is_default = root.find("listen") == nullptr;
  config.token = read_token(root);
  read_logging(root, config);
  root.read("destination", config.destination, read_destination);
  const DestinationKind kind = destination_kind(config.destination.url);
  if (const Node* n = root.find("local")) {
    if (kind != DestinationKind::kLocal) {
      n->refuse("it applies to the local ClickHouse, and a destination URL is given; remove one");
    }
    config.local = read_local(*n);
  }
  root.read("load", config.load, read_load);
  root.read("stream", config.stream, read_stream);
  root.read("dogstatsd", config.dogstatsd, read_dogstatsd);
  config.sources = read_sources(root, config.name, kind);
  root.read("unified", config.unified, read_unified, config.sources);
  return config;
}

}  // namespace walferry
