#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

// Addresses as users write them. The checks throw kConfig, and never repeat any part of a URL.
namespace walferry {

struct HostPort {
  std::string host;  // An IPv6 address is without its brackets.
  std::optional<std::uint16_t> port;

  // From "host", "host:port" or "[::1]:port". The host may be empty.
  [[nodiscard]] static std::optional<HostPort> parse(std::string_view text);
  [[nodiscard]] std::string text() const;
};

enum class DestinationKind : std::uint8_t { kLocal, kClickHouse, kBigQuery };

// By the scheme alone.
[[nodiscard]] DestinationKind destination_kind(std::string_view url);

void check_destination_url(std::string_view url);
void check_http_url(std::string_view url);
// A libpq URL or keyword string.
void check_source_url(const std::string& url);

// The database that libpq would connect to, going by PG* variables and service files too.
[[nodiscard]] std::string source_database(const std::string& url);

}  // namespace walferry
