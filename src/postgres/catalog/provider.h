#pragma once

#include <cstdint>

#include "postgres/client/connection.h"

namespace walferry::postgres {

// Who runs a server, where that bears on how it is set up.
enum class Provider : std::uint8_t {
  kNone,
  // No service that is known, but ALTER SYSTEM is turned off, as a Kubernetes operator has it.
  kOperator,
  kAurora,
  kRds,
  kAlloyDb,
  kCloudSql,
  kAzure,
  kNeon,
  kSupabase,
};

// By the roles that each service makes for itself.
[[nodiscard]] Provider read_provider(Connection& connection);

}  // namespace walferry::postgres
