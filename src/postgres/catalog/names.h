#pragma once

#include <string>
#include <vector>

#include "postgres/client/connection.h"

// What it takes to tell which things the configuration's names and stored oids stand for.
namespace walferry::postgres {

// An oid means one table only within the cluster of this identifier. Empty if the role may not ask.
[[nodiscard]] std::string system_identifier(Connection& connection);

[[nodiscard]] std::vector<Oid> relations_with_column(Connection& connection,
                                                     const std::string& name);

}  // namespace walferry::postgres
