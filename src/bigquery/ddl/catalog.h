#pragma once

#include <condition_variable>
#include <functional>
#include <map>
#include <mutex>
#include <optional>
#include <vector>

#include "bigquery/client/rest.h"
#include "bigquery/ddl/manifest.h"

namespace walferry::bigquery {

// Reads and stores manifests, and keeps the views and tables as they say. A view is replaced only
// if it is still as it was read, so several processes can share one. Thread-safe.
class Catalog {
 public:
  using Edit = std::function<void(Manifest&)>;

  explicit Catalog(Rest& rest) : rest_(rest) {}

  // Empty if there is no such view. Throws kConfig if the name is someone else's.
  [[nodiscard]] Manifest read(const TableName& view);
  // The same, and whether a `change` that edits nothing would find nothing to mend.
  [[nodiscard]] std::pair<Manifest, bool> inspect(const TableName& view);
  // The view that `table` is behind; none if the table is gone.
  [[nodiscard]] std::optional<TableName> view_of(const TableName& table);

  // Applies `edit` and returns what was stored. `edit` may run several times, on any thread.
  // BigQuery allows five changes to a view in ten seconds, so edits that wait are stored as one.
  Manifest change(const TableName& view, const Edit& edit);

  // Gives the view in front of `table` another name. False if that name is taken.
  [[nodiscard]] bool rename(const TableName& table, const TableName& from, const TableName& to);

 private:
  struct Request;
  struct Snapshot {
    std::optional<StoredTable> view;
    Manifest manifest;
    std::map<TableName, StoredTable> tables;
  };
  struct Queue {
    std::vector<Request*> waiting;
    bool busy = false;
    // Tables that were made for the view, which may not name them. Only a commit touches this.
    std::vector<TableName> created;
  };

  [[nodiscard]] Snapshot load(const TableName& view);
  // Whether the table belongs to another view than this one, which only copies that.
  [[nodiscard]] bool is_elsewhere(const TableName& name, const StoredTable& table,
                                  const TableName& view);
  void drop_discarded(const Manifest& manifest);
  // Loads, after mending what an attempt that was cut short has left.
  [[nodiscard]] Snapshot recover(const TableName& view, std::vector<TableName>& created);
  void commit(const TableName& view, const std::vector<Request*>& requests,
              std::vector<TableName>& created);
  // These give false if someone else got there first.
  [[nodiscard]] bool store(const TableName& view, const Snapshot& before, const Manifest& manifest,
                           std::vector<TableName>& created);
  [[nodiscard]] bool store_table(const TableName& view, const Snapshot& before, ViewKind kind,
                                 const Generation& generation, std::vector<TableName>& created);

  Rest& rest_;
  std::mutex mutex_;
  std::condition_variable committed_;
  std::map<TableName, Queue> queues_;
};

}  // namespace walferry::bigquery
