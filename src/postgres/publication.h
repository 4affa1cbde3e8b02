#pragma once

#include <string>
#include <vector>

#include "model/schema.h"
#include "postgres/connection.h"

// Statements for the publication that walferry keeps. Where the role may not run one, it is
// printed for someone who may.
namespace walferry::postgres {

[[nodiscard]] std::string create_publication_sql(const std::string& name, int server_version,
                                                 const std::vector<TableName>& tables);
[[nodiscard]] std::string publish_sql(const std::string& name,
                                      const std::vector<TableName>& tables);
[[nodiscard]] std::string unpublish_sql(const std::string& name, const TableName& table);
[[nodiscard]] std::string drop_publication_sql(const std::string& name);

// Runs one of them. Its lock does not get in the way of reads or writes.
void alter_publication(Connection& connection, const std::string& sql);
// The listed tables whose updates and deletes fail for being published.
[[nodiscard]] std::vector<TableName> published_without_identity(Connection& connection,
                                                                const std::string& name);

}  // namespace walferry::postgres
