#pragma once

#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "bigquery/client/access.h"
#include "bigquery/client/credentials.h"
#include "bigquery/client/datasets.h"
#include "bigquery/client/jobs.h"
#include "bigquery/client/table_resource.h"
#include "config/config.h"

namespace walferry::bigquery {

constexpr std::string_view kViewDescription = "A live copy from PostgreSQL, kept by walferry.";

// One project's tables, views and functions. Every call can be repeated; each rides out rate limits
// and a brief fault, and throws Error after that. Thread-safe.
class Rest {
 public:
  Rest(std::string project, const DestinationConfig& config, HttpClient& http,
       Credentials& credentials);
  ~Rest();

  [[nodiscard]] const std::string& project() const;
  [[nodiscard]] Jobs& jobs() { return jobs_; }
  [[nodiscard]] Datasets& datasets() { return datasets_; }
  [[nodiscard]] Access& access() { return access_; }

  // Also none if its dataset is one that Datasets::may_be_missing.
  [[nodiscard]] std::optional<StoredTable> find(const TableName& name);
  // For one that has been there. A permission that is lost must not pass for a table that is.
  [[nodiscard]] std::optional<StoredTable> find_again(const TableName& name);
  // The tables and views of a dataset whose names start so.
  [[nodiscard]] std::vector<TableName> list(const std::string& dataset, std::string_view prefix);

  // Makes the dataset too, if need be. Does nothing if the table exists.
  void create_table(const TableName& name, const TableDefinition& definition,
                    const Inheritance& inheritance = {});
  void describe_table(const TableName& name, const std::string& description);
  // Applies to the rows that are written from now on.
  void cluster(const TableName& name, const std::vector<std::string>& fields);
  // Takes off the expiration that a dataset's default gave it.
  void keep(const TableName& name);
  void drop(const TableName& name);

  // These give false if someone else has changed it since it was read. No etag makes a new view,
  // with the labels and tags of `like` if that is given.
  [[nodiscard]] bool extend(const TableName& name, const StoredTable& table,
                            std::span<const Field> added, const Inheritance& inheritance);
  [[nodiscard]] bool put_view(const TableName& name, const std::string& query,
                              const std::string& etag,
                              std::string_view description = kViewDescription,
                              const StoredTable* like = nullptr);

  // The same for a table function, whose one parameter is a TIMESTAMP.
  [[nodiscard]] std::optional<StoredTable> find_function(const TableName& name);
  [[nodiscard]] bool put_function(const TableName& name, std::string_view parameter,
                                  const std::string& query, const std::string& etag,
                                  std::string_view description);
  void drop_function(const TableName& name);

 private:
  // Null if there is nothing at that path.
  [[nodiscard]] nlohmann::json get(const TableName& name, const std::string& path, bool was_there);
  // `need` is as in Api::call.
  [[nodiscard]] bool insert(const TableName& name, nlohmann::json body, std::string_view need);
  void patch(const TableName& name, const nlohmann::json& body);

  std::unique_ptr<Api> api_;
  Jobs jobs_;
  Datasets datasets_;
  Access access_;
};

}  // namespace walferry::bigquery
