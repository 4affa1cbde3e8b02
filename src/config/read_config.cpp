#include <algorithm>
#include <cstdlib>

#include "config/keys.h"
#include "config/sections.h"
#include "config/values.h"

namespace walferry {
namespace {

using namespace std::chrono_literals;

constexpr std::uint64_t kKiB = 1024;
constexpr std::uint64_t kGiB = std::uint64_t{1} << 30;
constexpr std::size_t kMaxNameBytes = 63;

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
  if (const Node* n = section.find("data")) config.data = as_text(*n);
  if (const Node* n = section.find("http_port")) config.http_port = as_port(*n);
  if (const Node* n = section.find("tcp_port")) {
    config.tcp_port = as_port(*n);
    if (config.tcp_port != 0 && config.tcp_port == config.http_port) {
      n->refuse("it is the same as http_port; choose another");
    }
  }
  return config;
}

LoadConfig read_load(const Node& section) {
  keys::allow_only(section, {keys::kLoad});
  LoadConfig config;
  if (const Node* n = section.find("threads")) config.threads = as_integer(*n, 1, 256);
  if (const Node* n = section.find("rows_per_range")) {
    config.rows_per_range = as_integer(*n, 1, 100'000'000);
  }
  if (const Node* n = section.find("tables_at_once"))
    config.tables_at_once = as_integer(*n, 1, 256);
  return config;
}

StreamConfig read_stream(const Node& section) {
  keys::allow_only(section, {keys::kStream});
  StreamConfig config;
  if (const Node* n = section.find("buffer")) config.buffer = as_size(*n, 64 * kKiB, 64 * kGiB);
  if (const Node* n = section.find("spool_memory")) config.spool_memory = as_size(*n, 0, 64 * kGiB);
  if (const Node* n = section.find("spool_directory")) config.spool_directory = as_folder(*n);
  if (const Node* n = section.find("max_row_size")) config.max_row_size = as_size(*n, kKiB, kGiB);
  if (const Node* n = section.find("catch_up_window")) {
    config.catch_up_window = is_word(*n, "off") ? 0 : as_size(*n, 16 * kKiB, 64 * kGiB);
  }
  if (const Node* n = section.find("checkpoint_interval")) {
    config.checkpoint_interval = as_duration(*n, 10ms, 1h);
  }
  if (const Node* n = section.find("catalog_interval")) {
    config.catalog_interval = as_duration(*n, 10ms, 1h);
  }
  if (const Node* n = section.find("timeout")) config.timeout = as_duration(*n, 1s, 24h);
  if (const Node* n = section.find("max_held_wal")) {
    config.max_held_wal = as_size(*n, kMiB, 1024 * kGiB);
  }
  if (const Node* n = section.find("max_table_hold")) {
    config.max_table_hold = as_duration(*n, 1s, 24h);
  }
  return config;
}

}  // namespace

std::string spool_directory(const StreamConfig& stream) {
  if (!stream.spool_directory.empty()) return stream.spool_directory;
  // Not /tmp, which is often memory.
  const char* temporary = secure_getenv("TMPDIR");
  return temporary != nullptr && *temporary != '\0' ? temporary : "/var/tmp";
}

void read_logging(const Node& root, Config& config) {
  if (const Node* n = root.find("log_level")) {
    config.log_level = as_choice<log::Level>(*n, {{"debug", log::Level::kDebug},
                                                  {"info", log::Level::kInfo},
                                                  {"warning", log::Level::kWarn},
                                                  {"warn", log::Level::kWarn},
                                                  {"error", log::Level::kError}});
  }
  if (const Node* n = root.find("log_format")) {
    config.log_format =
        as_choice<log::Format>(*n, {{"text", log::Format::kText}, {"json", log::Format::kJson}});
  }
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
  if (const Node* n = root.find("name")) config.name = read_name(*n);
  if (const Node* n = root.find("listen")) {
    config.listen = read_listen(*n);
    config.listen_is_default = false;
  }
  config.token = read_token(root);
  read_logging(root, config);
  if (const Node* n = root.find("destination")) config.destination = read_destination(*n);
  const DestinationKind kind = destination_kind(config.destination.url);
  if (const Node* n = root.find("local")) {
    if (kind != DestinationKind::kLocal) {
      n->refuse("it applies to the local ClickHouse, and a destination URL is given; remove one");
    }
    config.local = read_local(*n);
  }
  if (const Node* n = root.find("load")) config.load = read_load(*n);
  if (const Node* n = root.find("stream")) config.stream = read_stream(*n);
  if (const Node* n = root.find("dogstatsd")) config.dogstatsd = read_dogstatsd(*n);
  config.sources = read_sources(root, config.name, kind);
  if (const Node* n = root.find("unified")) config.unified = read_unified(*n, config.sources);
  return config;
}

}  // namespace walferry
