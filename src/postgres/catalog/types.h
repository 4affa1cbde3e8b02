#pragma once

#include "postgres/catalog/catalog.h"

namespace walferry::postgres {

// From each column's type_oid and type_modifier, fills in what its values mean. Returns the
// relations that hold the attributes of the composite types among them.
[[nodiscard]] std::set<Oid> describe_types(Connection& connection,
                                           std::map<Oid, SourceTable>& tables);

}  // namespace walferry::postgres
