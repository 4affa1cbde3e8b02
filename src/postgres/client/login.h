#pragma once

#include <memory>
#include <string>

#include "postgres/client/endpoint.h"

struct pg_conn;

// Opening a libpq connection, and saying why that failed.
namespace walferry::postgres {

using Handle = std::unique_ptr<pg_conn, void (*)(pg_conn*)>;

// `options`, unless empty, replaces the URL's. Throws kConfig with the fix, or kTransient.
[[nodiscard]] Handle log_in(const Endpoint& endpoint, bool replication, const std::string& options);

// The connection's `options`, and more that turn off the role's and the database's timeouts from
// the start. A pooler may refuse those, so they are only for a session that was cut short.
[[nodiscard]] std::string options_without_timeouts(pg_conn* connection);

[[nodiscard]] bool names_several_hosts(const std::string& url);

// libpq's messages run over several lines.
[[nodiscard]] std::string one_line(const char* message);

}  // namespace walferry::postgres
