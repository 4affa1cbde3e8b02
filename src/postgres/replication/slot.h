#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "postgres/client/connection.h"

namespace walferry::postgres {

struct Slot {
  // A pgoutput slot in this database. Slots' names are shared by a server's databases.
  bool usable_here = false;
  bool active = false;
  bool invalidated = false;
  Lsn restart = 0;
  Lsn confirmed = 0;
  Lsn server_position = 0;
  std::string wal_status;
  std::optional<std::int64_t> safe_wal_size;
};

[[nodiscard]] std::optional<Slot> read_slot(Connection& connection, const std::string& name);
// Does nothing if there is none. Throws kRejected while it is in use.
void drop_slot(Connection& connection, const std::string& name);
// On a replication connection. Waits for the server's open transactions to end, and returns the
// position from which the slot has every commit.
[[nodiscard]] Lsn create_slot(Connection& replication, const std::string& name,
                              const Connection::Patience& patience);

// Two pairs of a configuration's name and a source's can come to one slot name, as `a_b` with `c`
// and `a` with `b_c` do. A slot can hold no note of whose it is, so its owner, "<name>/<source>",
// leaves two signs in the database: an advisory lock while it runs, and a comment on the
// publication of the slot's name.
//
// Throws kConfig if either sign is another's.
void require_no_other_owner(Connection& connection, const std::string& slot,
                            const std::string& owner);
// Lasts as long as the connection.
void lock_as_owner(Connection& connection, const std::string& slot, const std::string& owner);
// Leaves alone a publication that has a comment, or that this connection may not change.
void sign_publication(Connection& connection, const std::string& slot, const std::string& owner);

// Throws kConfig. `other` is empty if it is not known.
[[noreturn]] void refuse_shared_slot(const std::string& slot, const std::string& owner,
                                     const std::string& other);

// One run of a server, from its start to its stop.
struct ServerRun {
  std::int64_t started = 0;  // Microseconds since 2000, as a commit's time.
  bool standby = false;

  bool operator==(const ServerRun&) const = default;
};

// Which history of which cluster a server has.
struct Identity {
  std::string system;
  std::uint32_t timeline = 0;
  Lsn position = 0;
  ServerRun run;
};

[[nodiscard]] Identity identify(Connection& replication);
// Where the log ended when the server started. None unless it had to recover, as from a crash.
[[nodiscard]] std::optional<Lsn> recovered_up_to(Connection& connection);
// Where the history of timeline `present` left timeline `past`; none if it was never on it.
[[nodiscard]] std::optional<Lsn> fork_point(Connection& replication, std::uint32_t present,
                                            std::uint32_t past);

}  // namespace walferry::postgres
