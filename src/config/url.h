#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

// Addresses as users write them, read by libcurl or, for sources, by libpq. A mistake is kConfig,
// and no message repeats any part of a URL.
namespace walferry {

struct HostPort {
  std::string host;  // An IPv6 address is without its brackets.
  std::optional<std::uint16_t> port;

  // From "host", "host:port" or "[::1]:port". The host may be empty.
  [[nodiscard]] static std::optional<HostPort> parse(std::string_view text);
  [[nodiscard]] std::string text() const;
  // Whether the host is sure to be this machine, without asking DNS.
  [[nodiscard]] bool is_loopback() const;
};

struct HttpUrl {
  bool secure = false;
  HostPort server;
  std::string path;
  bool has_parameters = false;
  // Decoded.
  std::string user;
  std::string password;

  [[nodiscard]] static HttpUrl parse(std::string_view text);
  // scheme://host:port, which is safe to print.
  [[nodiscard]] std::string origin() const;
};

[[nodiscard]] std::string percent_encode(std::string_view text);
[[nodiscard]] std::string percent_decode(std::string_view text);

enum class DestinationKind : std::uint8_t { kLocal, kClickHouse, kBigQuery };

// By the scheme alone.
[[nodiscard]] DestinationKind destination_kind(std::string_view url);

// With ClickHouse's usual port if it has none, and its usual user for a password alone.
HttpUrl clickhouse_url(std::string_view url);
// From bigquery://project.
std::string bigquery_project(std::string_view url);
void check_destination_url(std::string_view url);
// A libpq URL or keyword string.
void check_source_url(const std::string& url);

// The database that libpq would connect to, going by PG* variables and service files too.
[[nodiscard]] std::string source_database(const std::string& url);

}  // namespace walferry
