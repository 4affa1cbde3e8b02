#include <fmt/format.h>

#include <string>
#include <vector>

#include "postgres/catalog/catalog.h"
#include "postgres/client/sql.h"

namespace walferry::postgres {

std::string catalog_stamp(Connection& connection, const Catalog& catalog) {
  // DDL adds, removes or replaces a row in one of these, which changes the sum of their xmins.
  std::vector<std::string> parts = {
      "pg_class WHERE relkind IN ('r', 'p', 'f', 'm') AND relpersistence <> 't'",
      "pg_attribute WHERE attrelid = ANY($1::oid[]) AND attnum > 0",
      "pg_index WHERE indrelid = ANY($1::oid[])",
      "pg_constraint WHERE conrelid = ANY($1::oid[])",
      "pg_policy WHERE polrelid = ANY($1::oid[])",
      "pg_inherits",
      "pg_enum",
      "pg_namespace",
      "pg_auth_members",
      "pg_publication",
      "pg_publication_rel"};
  if (catalog.server_version >= 150000) parts.emplace_back("pg_publication_namespace");
  // Citus may have been dropped since, which the first part shows.
  if (catalog.has_citus && connection.query(kHasCitus).front().flag(0)) {
    parts.emplace_back("pg_dist_partition");
  }
  std::string sql =
      "SELECT concat_ws(' ', (SELECT rolbypassrls OR rolsuper FROM pg_roles WHERE rolname = "
      "current_user), pg_is_in_recovery(), (" +
      std::string(kMoneyLocale) + ")";
  for (const std::string& part : parts) {
    sql += fmt::format(", (SELECT concat(count(*), ':', sum(xmin::text::int8)) FROM {})", part);
  }
  return connection.query(sql + ")", {number_array(catalog.watched)}).front().text(0);
}

}  // namespace walferry::postgres
