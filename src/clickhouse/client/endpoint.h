#pragma once

#include <string>
#include <string_view>

namespace walferry::clickhouse {

// A server's URL, with its secrets set apart.
struct Endpoint {
  std::string address;  // scheme://host:port, which is safe to print.
  std::string path;     // Where a proxy serves ClickHouse; usually "/".
  std::string user;
  std::string password;
  bool loopback = false;
};

// Throws kConfig naming `setting`. No message quotes the URL.
[[nodiscard]] Endpoint parse_endpoint(std::string_view url, std::string_view setting);

// For a query string.
[[nodiscard]] std::string percent_encode(std::string_view text);

}  // namespace walferry::clickhouse
