#pragma once

#include <string>
#include <vector>

#include "check/preflight.h"
#include "postgres/client/connection.h"

// What `check` asks of a source's server beyond what a run needs in order to start.
namespace walferry::check {

struct ServerFacts {
  std::string identity;  // The same for all the databases of one server.
  int version = 0;
  bool may_replicate = false;
  int free_senders = 0;
  bool unlimited_wal = false;
  bool has_standbys = false;
  bool standby_feedback = false;
  std::string synchronized_standby_slots;
};

[[nodiscard]] ServerFacts read_server_facts(postgres::Connection& source);

// What a source wants from its server and does not have yet.
struct Needs {
  int slots = 0;
  int senders = 0;
};

// `needs` counts this source, and those before it on the same server.
[[nodiscard]] std::vector<Finding> check_server(const SourceSetup& setup,
                                                const postgres::ServerInfo& server,
                                                const ServerFacts& facts, Needs needs);

}  // namespace walferry::check
