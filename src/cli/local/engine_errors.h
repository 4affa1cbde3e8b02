#pragma once

namespace walferry::cli {

// The engine runs as clickhouse-local, which ends the process when an exception escapes from a
// connection's thread. A client that hangs up in mid-request can cause that, and a real server just
// drops the connection. If the loaded library is the pinned build, this makes it do the same.
// Returns whether it did.
[[nodiscard]] bool tolerate_broken_connections(void* library);

}  // namespace walferry::cli
