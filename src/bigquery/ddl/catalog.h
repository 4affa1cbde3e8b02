#pragma once

#include <condition_variable>
#include <exception>
#include <functional>
#include <map>
#include <mutex>
#include <optional>
#include <vector>

#include "bigquery/client/rest.h"
#include "bigquery/ddl/manifest.h"
#include "bigquery/ddl/table_store.h"

namespace walferry::bigquery {

// Reads and stores manifests, and keeps the views and tables as they say. A view is replaced only
// if it is still as it was read, so several processes can share one. Thread-safe.
class Catalog {
 public:
  using Edit = std::function<void(Manifest&)>;

  explicit Catalog(Rest& rest) : rest_(rest), tables_(rest) {}

  // Empty if there is no such view. Throws kConfig if the name is someone else's.
  [[nodiscard]] Manifest read(const TableName& view) {
    return load(view, rest_.find(view)).manifest;
  }
  // The same for a view that has been there, and whether a `change` that edits nothing would find
  // nothing to mend.
  [[nodiscard]] std::pair<Manifest, bool> inspect(const TableName& view);
  // The view that `table` is behind; none if the table is gone.
  [[nodiscard]] std::optional<TableName> view_of(const TableName& table);
  // The table that the live rows of `id` have been moved to, by the manifest under that name; or
  // `id` itself.
  [[nodiscard]] TableName moved_table(const TableName& id, const TableName& view);
  // For Manifest::model: the table of `id`, which may have lost its view, if it is still there.
  [[nodiscard]] std::optional<TableName> last_table(const TableName& id, const TableName& view);

  // Applies `edit` and returns what was stored. `edit` may run several times, on any thread.
  // BigQuery allows five changes to a view in ten seconds, so edits that wait are stored as one.
  Manifest change(const TableName& view, const Edit& edit);
  // Gives the view in front of `table` another name. False if that name is taken, or could not read
  // the table.
  [[nodiscard]] bool rename(const TableName& table, const TableName& from, const TableName& to);
  // Drops a view that has one member, and its tables, if that member is this owner's.
  void drop(const TableName& view, const std::string& owner);

 private:
  struct Request {
    const Edit& edit;
    Manifest result;
    std::exception_ptr error;
    bool done = false;
  };
  struct Queue {
    std::vector<Request*> waiting;
    bool busy = false;
    // Tables that were made for the view, which may not name them. Only a commit touches this.
    std::vector<TableName> created;
  };

  [[nodiscard]] StoredView load(const TableName& view, std::optional<StoredTable> stored);
  [[nodiscard]] bool is_elsewhere(const TableName& name, const StoredTable& table,
                                  const TableName& view);
  void drop_discarded(const Manifest& manifest);
  [[nodiscard]] StoredView recover(const TableName& view, std::vector<TableName>& created);
  void commit(const TableName& view, const std::vector<Request*>& requests,
              std::vector<TableName>& created);
  // False if someone else got there first.
  [[nodiscard]] bool store(const TableName& view, const StoredView& before,
                           const Manifest& manifest, std::vector<TableName>& created);

  Rest& rest_;
  TableStore tables_;
  std::mutex mutex_;
  std::condition_variable committed_;
  std::map<TableName, Queue> queues_;
};

}  // namespace walferry::bigquery
