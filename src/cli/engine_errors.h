#pragma once

namespace walferry::cli {

// The engine runs as clickhouse-local, which ends the process when an exception escapes from a
// connection's thread. A client that hangs up in mid-request can cause that, and a real server just
// drops the connection. This makes the loaded library do the same, and says whether it could.
[[nodiscard]] bool tolerate_broken_connections(void* library);

}  // namespace walferry::cli
