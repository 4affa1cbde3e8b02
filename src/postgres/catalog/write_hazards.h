#pragma once

#include <string>
#include <vector>

#include "model/schema.h"
#include "postgres/client/connection.h"

// PostgreSQL refuses the application's updates and deletes in a published table unless it can
// describe them by the replica identity. These find such tables, and lock none.
namespace walferry::postgres {

// The tables that the publication lists by name and that have no replica identity, or a partition
// with none. Cheap enough to ask often.
[[nodiscard]] std::vector<TableName> published_without_identity(Connection& connection,
                                                                const std::string& publication);

// For every way in which the publication makes writes fail: the table, the cause and the fix.
[[nodiscard]] std::vector<std::string> write_hazards(Connection& connection,
                                                     const std::string& publication);

}  // namespace walferry::postgres
