#include "postgres/publication.h"

#include <fmt/core.h>

#include "postgres/sql.h"

namespace walferry::postgres {
namespace {

// ONLY keeps out inheritance children, which may have no key. It does not keep out partitions.
std::string table_list(const std::vector<TableName>& tables) {
  std::string list;
  for (const TableName& table : tables) {
    list += (list.empty() ? "TABLE ONLY " : ", ONLY ") + quote_name(table);
  }
  return list;
}

}  // namespace

std::string create_publication_sql(const std::string& name, int server_version,
                                   const std::vector<TableName>& tables) {
  return fmt::format("CREATE PUBLICATION {}{} WITH (publish_via_partition_root = true{})",
                     quote_name(name), tables.empty() ? "" : " FOR " + table_list(tables),
                     server_version >= 180000 ? ", publish_generated_columns = stored" : "");
}

std::string publish_sql(const std::string& name, const std::vector<TableName>& tables) {
  return fmt::format("ALTER PUBLICATION {} ADD {}", quote_name(name), table_list(tables));
}

std::string unpublish_sql(const std::string& name, const TableName& table) {
  return fmt::format("ALTER PUBLICATION {} DROP {}", quote_name(name), table_list({table}));
}

void alter_publication(Connection& connection, const std::string& sql) {
  // An autovacuum gives way only to one who has waited for deadlock_timeout.
  connection.query(
      "SELECT set_config('lock_timeout', (setting::int + 1000)::text, true) FROM pg_settings "
      "WHERE name = 'deadlock_timeout'; " +
      sql);
}

std::vector<TableName> published_without_identity(Connection& connection, const std::string& name) {
  constexpr const char* kQuery = R"(
    WITH RECURSIVE tree(root, member) AS (
      SELECT prrelid, prrelid FROM pg_publication_rel
      WHERE prpubid = (SELECT oid FROM pg_publication WHERE pubname = $1)
      UNION ALL
      SELECT root, c.oid FROM tree JOIN pg_inherits ON inhparent = member
      JOIN pg_class c ON c.oid = inhrelid AND c.relispartition)
    SELECT DISTINCT n.nspname, r.relname
    FROM tree JOIN pg_class r ON r.oid = root JOIN pg_namespace n ON n.oid = r.relnamespace
    JOIN pg_class c ON c.oid = member
    WHERE c.relkind = 'r' AND c.relreplident <> 'f' AND NOT EXISTS (
      SELECT FROM pg_index WHERE indrelid = c.oid AND indisvalid AND indimmediate
        AND CASE c.relreplident WHEN 'd' THEN indisprimary WHEN 'i' THEN indisreplident END))";
  std::vector<TableName> tables;
  for (const Row& row : connection.query(kQuery, {name}))
    tables.push_back({row.text(0), row.text(1)});
  return tables;
}

std::string drop_publication_sql(const std::string& name) {
  return "DROP PUBLICATION IF EXISTS " + quote_name(name);
}

}  // namespace walferry::postgres
