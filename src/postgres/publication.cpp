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

std::string drop_publication_sql(const std::string& name) {
  return "DROP PUBLICATION IF EXISTS " + quote_name(name);
}

}  // namespace walferry::postgres
