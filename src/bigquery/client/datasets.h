#pragma once

#include <map>
#include <nlohmann/json_fwd.hpp>
#include <set>
#include <string>

#include "base/guarded.h"

namespace walferry::bigquery {

class Api;

// The dataset for the tables behind the views in `views`. Those tables have rows and columns that
// the views hide, so readers get no access to it.
[[nodiscard]] std::string backing_dataset(const std::string& views);
[[nodiscard]] bool is_backing_dataset(const std::string& name);

// Makes datasets, and lets the views in one read the tables in another. Thread-safe.
class Datasets {
 public:
  Datasets(Api& api, std::string location) : api_(api), location_(std::move(location)) {}

  // Where a new table behind a view in `views` goes, once both datasets are ready. That is `views`
  // itself if walferry's roles do not allow a backing dataset.
  [[nodiscard]] std::string ready_for_table(const std::string& views);
  // Lets the views in `views` read the backing dataset `tables`. False if the roles do not allow
  // it.
  [[nodiscard]] bool authorize(const std::string& views, const std::string& tables);

  // After a table was refused there, as not found or as forbidden. Throws kConfig if the dataset
  // can neither be used nor made.
  void make_if_missing(const std::string& name);

  // Without a role on the whole project, a dataset that is missing is refused like one that is
  // forbidden. Only making it tells which it is.
  [[nodiscard]] bool may_be_missing(const std::string& name);
  void note_present(const std::string& name);

 private:
  // Null if it is missing or forbidden.
  [[nodiscard]] nlohmann::json find(const std::string& name);
  // Gives the status: ok, kExists or kForbidden.
  long insert(const std::string& name, nlohmann::json definition);
  [[nodiscard]] nlohmann::json find_or_make(const std::string& name);
  [[nodiscard]] bool may_update(const std::string& name);

  Api& api_;
  const std::string location_;
  Guarded<std::set<std::string>> present_;
  // What `ready_for_table` has given, or empty. Each has a lock of its own, held during the calls.
  Guarded<std::map<std::string, Guarded<std::string>>> homes_;
};

}  // namespace walferry::bigquery
