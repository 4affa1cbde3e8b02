#pragma once

#include <string>
#include <vector>

#include "model/schema.h"

// Statements for the publication that walferry keeps. Where the role may not run one, it is
// printed for someone who may.
namespace walferry::postgres {

[[nodiscard]] std::string create_publication_sql(const std::string& name, int server_version,
                                                 const std::vector<TableName>& tables);
[[nodiscard]] std::string publish_sql(const std::string& name,
                                      const std::vector<TableName>& tables);
[[nodiscard]] std::string unpublish_sql(const std::string& name, const TableName& table);
[[nodiscard]] std::string drop_publication_sql(const std::string& name);

}  // namespace walferry::postgres
