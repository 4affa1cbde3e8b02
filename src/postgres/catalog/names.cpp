#include "postgres/catalog/names.h"

#include "base/error.h"

namespace walferry::postgres {

std::string system_identifier(Connection& connection) {
  try {
    return connection.query("SELECT system_identifier FROM pg_control_system()").front().text(0);
  } catch (const Error&) {
    if (connection.broken()) throw;
    return "";
  }
}

std::vector<Oid> relations_with_column(Connection& connection, const std::string& name) {
  std::vector<Oid> relations;
  try {
    for (const Row& row : connection.query(
             "SELECT attrelid FROM pg_attribute WHERE attname::text = $1 AND attnum > 0", {name})) {
      relations.push_back(row.oid(0));
    }
  } catch (const Error&) {
    // The database's encoding cannot hold the name, so no column has it.
    if (connection.broken()) throw;
  }
  return relations;
}

}  // namespace walferry::postgres
