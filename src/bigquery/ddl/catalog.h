#pragma once

#include <algorithm>
#include <condition_variable>
#include <exception>
#include <functional>
#include <map>
#include <mutex>
#include <optional>
#include <vector>

#include "base/error.h"
#include "base/lease_check.h"
#include "bigquery/client/rest.h"
#include "bigquery/ddl/manifest.h"
#include "bigquery/ddl/manifest_edits.h"
#include "bigquery/ddl/names.h"
#include "bigquery/history/layout.h"

namespace walferry::bigquery {

// Reads and stores manifests, and keeps the views and tables as they say. A view is replaced only
// if it is still as it was read, so several processes can share one. Thread-safe.
class Catalog {
 public:
  using Edit = std::function<void(Manifest&)>;

  explicit Catalog(Rest& rest) : rest_(rest) {}

  // Empty if there is no such view. Throws kConfig if the name is someone else's.
  [[nodiscard]] Manifest read(const TableName& view) { return load(view).manifest; }

  // The same, and whether a `change` that edits nothing would find nothing to mend.
  [[nodiscard]] std::pair<Manifest, bool> inspect(const TableName& view) {
    Snapshot found = load(view);
    const bool sound = found.view && !found.view->expires &&
                       !is_edited(found.view, view_query(rest_.project(), found.manifest)) &&
                       std::ranges::none_of(found.manifest.discarded, [&](const TableName& table) {
                         return rest_.find(table).has_value();
                       });
    return {std::move(found.manifest), sound};
  }

  // The view that `table` is behind; none if the table is gone.
  [[nodiscard]] std::optional<TableName> view_of(const TableName& table) {
    const std::optional<StoredTable> stored = rest_.find(table);
    if (!stored) return std::nullopt;
    if (!stored->description.starts_with(kSignpost)) {
      fail(Fault::kConfig,
           "the description of {} has been edited; make it \"{}DATASET.VIEW\" again", table.text(),
           kSignpost);
    }
    return split_name(std::string_view(stored->description).substr(kSignpost.size()));
  }

  // Applies `edit` and returns what was stored. `edit` may run several times, on any thread.
  // BigQuery allows five changes to a view in ten seconds, so edits that wait are stored as one.
  Manifest change(const TableName& view, const Edit& edit) {
    // Another thread may be the one to send this edit.
    LeaseCheck::pass();
    Request request{edit};
    std::unique_lock lock(mutex_);
    Queue& queue = queues_[view];
    queue.waiting.push_back(&request);
    committed_.wait(lock, [&] { return request.done || !queue.busy; });
    if (!request.done) {
      queue.busy = true;
      const std::vector<Request*> requests = std::exchange(queue.waiting, {});
      lock.unlock();
      try {
        commit(view, requests, queue.created);
      } catch (...) {
        for (Request* each : requests) each->error = std::current_exception();
      }
      lock.lock();
      for (Request* each : requests) each->done = true;
      queue.busy = false;
      committed_.notify_all();
    }
    if (request.error) std::rethrow_exception(request.error);
    return std::move(request.result);
  }

  // Gives the view in front of `table` another name. False if that name is taken.
  // The new view is made, then the tables are pointed at it, and only then is the old one dropped.
  [[nodiscard]] bool rename(const TableName& table, const TableName& from, const TableName& to) {
    std::optional<TableName> current = view_of(table);
    if (!current) return false;
    Manifest manifest = read(*current);
    // A late request of an earlier rename has pointed the table at a name that it has left.
    if (manifest.find(table) == nullptr) {
      current = view_name(from);
      manifest = read(*current);
    }
    if (manifest.find(table) == nullptr) return false;
    const auto is_a_copy = [&](const TableName& view, const std::optional<StoredTable>& stored) {
      const std::optional<Manifest> found =
          stored ? read_manifest(view, stored->query) : std::nullopt;
      return found && found->live.table == manifest.live.table;
    };

    const TableName view = view_name(to);
    if (view != *current) {
      const std::optional<StoredTable> present = rest_.find(view);
      if (present && !is_a_copy(view, present)) return false;
      manifest.name = to;
      if (!rest_.put_view(view, view_query(rest_.project(), manifest),
                          present ? present->etag : "")) {
        fail(Fault::kTransient, "the view {} changed while it was being made", view.text());
      }
    }
    rest_.describe_table(manifest.live.table, signpost(view));
    if (manifest.pending) rest_.describe_table(manifest.pending->table, signpost(view));
    for (const TableName& old : {*current, view_name(from)}) {
      if (old != view && is_a_copy(old, rest_.find(old))) rest_.drop(old);
    }
    return true;
  }

  // Drops a view that has one member, and its tables, if that member is this owner's. The view goes
  // last, as nothing else leads to them.
  void drop(const TableName& view, const std::string& owner) {
    const Manifest manifest = read(view);
    if (manifest.kind != ViewKind::kSingle && manifest.kind != ViewKind::kHistory) return;
    if (!manifest.empty() && manifest.live.members.front().owner != owner) return;
    drop_discarded(manifest);
    if (manifest.pending) rest_.drop(manifest.pending->table);
    if (manifest.has_table() && manifest.is_history()) rest_.drop(marks_table(manifest.live.table));
    if (manifest.has_table()) rest_.drop(manifest.live.table);
    rest_.drop(view);
  }

 private:
  // A table's description leads back to its view, whose name may have changed since.
  static constexpr std::string_view kSignpost = "Written by walferry. Read it through the view ";
  static constexpr std::chrono::seconds kContentionPatience{30};

  static std::string signpost(const TableName& view) {
    return std::string(kSignpost) + view.text();
  }

  // Whether the stored view differs from `query` in more than the manifest on their first lines.
  static bool is_edited(const std::optional<StoredTable>& view, std::string_view query) {
    const auto rest = [](std::string_view text) {
      return text.substr(std::min(text.find('\n'), text.size()));
    };
    return view && rest(view->query) != rest(query);
  }

  struct Request {
    const Edit& edit;
    Manifest result;
    std::exception_ptr error;
    bool done = false;
  };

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

  [[nodiscard]] Snapshot load(const TableName& view) {
    Snapshot snapshot{rest_.find(view)};
    if (!snapshot.view) return snapshot;
    std::optional<Manifest> stored = read_manifest(view, snapshot.view->query);
    if (!stored) {
      fail(Fault::kConfig,
           "{} exists in BigQuery and walferry did not make it; drop it, or choose another name",
           view.text());
    }
    Manifest& manifest = snapshot.manifest = std::move(*stored);
    const auto exists = [&](Generation& generation) {
      const std::optional<StoredTable> table = rest_.find(generation.table);
      if (!table || is_elsewhere(generation.table, *table, view)) return false;
      generation.fields = table->fields;
      snapshot.tables[generation.table] = *table;
      return true;
    };
    if (manifest.has_table() && !exists(manifest.live)) manifest.live = {};
    if (manifest.pending && !exists(*manifest.pending)) manifest.pending.reset();
    return snapshot;
  }

  // Whether the table belongs to another view than this one, which only copies that.
  // A rename that is cut short leaves such a copy, and so does a request of one that arrives late.
  // Taken for the table's view, it would have a new table of its name write into that table.
  [[nodiscard]] bool is_elsewhere(const TableName& name, const StoredTable& table,
                                  const TableName& view) {
    if (!table.description.starts_with(kSignpost) || table.description == signpost(view)) {
      return false;
    }
    const TableName other =
        split_name(std::string_view(table.description).substr(kSignpost.size()));
    const std::optional<StoredTable> stored = rest_.find(other);
    const std::optional<Manifest> manifest =
        stored ? read_manifest(other, stored->query) : std::nullopt;
    return manifest && manifest->find(name) != nullptr;
  }

  void drop_discarded(const Manifest& manifest) {
    for (const TableName& table : manifest.discarded) rest_.drop(table);
  }

  // Loads, after mending what an attempt that was cut short has left.
  [[nodiscard]] Snapshot recover(const TableName& view, std::vector<TableName>& created) {
    Snapshot snapshot = load(view);
    // A lost attempt leaves tables behind, unless it was only the reply that was lost.
    for (const TableName& table : created) {
      const Manifest& manifest = snapshot.manifest;
      const bool named = manifest.find(table) || table == marks_table(manifest.live.table);
      if (!named) rest_.drop(table);
    }
    created.clear();
    // A table loses its expiration before any view names it.
    if (!snapshot.view || !snapshot.view->expires) return snapshot;
    rest_.keep(view);
    return load(view);
  }

  void commit(const TableName& view, const std::vector<Request*>& requests,
              std::vector<TableName>& created) {
    for (Backoff backoff = kCallBackoff;;) {
      Snapshot before = recover(view, created);
      drop_discarded(before.manifest);
      before.manifest.discarded.clear();

      Manifest manifest = before.manifest;
      for (Request* request : requests) {
        try {
          Manifest draft = manifest;
          request->edit(draft);
          manifest = std::move(draft);
          request->error = nullptr;
        } catch (const Error&) {
          request->error = std::current_exception();
        }
      }
      bool stored = false;
      try {
        stored = store(view, before, manifest, created);
      } catch (const Error&) {
        // There may be no next attempt. If this fails too, `created` is kept for one.
        if (!created.empty()) std::ignore = recover(view, created);
        throw;
      }
      if (stored) {
        created.clear();
        for (Request* request : requests) request->result = manifest;
        return;
      }
      if (!backoff.pause(kContentionPatience)) {
        fail(Fault::kTransient, "others keep changing the view {}", view.text());
      }
    }
  }

  // This and `store_table` give false if someone else got there first.
  [[nodiscard]] bool store(const TableName& view, const Snapshot& before, const Manifest& manifest,
                           std::vector<TableName>& created) {
    const std::string query = view_query(rest_.project(), manifest);
    const bool edited = !manifest.empty() && is_edited(before.view, query);
    // A view is emptied, never dropped: a drop takes no etag, and another member may be joining.
    if (manifest != before.manifest || edited) {
      // Tables come first, as a view cannot name what does not exist.
      const auto stores = [&](const Generation& generation) {
        return store_table(view, before, manifest.kind, generation, created);
      };
      if (manifest.has_table() && !stores(manifest.live)) return false;
      if (manifest.pending && !stores(*manifest.pending)) return false;
      const std::string etag = before.view ? before.view->etag : "";
      if (!rest_.put_view(view, query, etag)) return false;
    }
    drop_discarded(manifest);
    return true;
  }

  [[nodiscard]] bool store_table(const TableName& view, const Snapshot& before, ViewKind kind,
                                 const Generation& generation, std::vector<TableName>& created) {
    const TableName& name = generation.table;
    if (const auto stored = before.tables.find(name); stored == before.tables.end()) {
      TableDefinition definition = define_table(kind, generation);
      definition.description = signpost(view);
      created.push_back(name);
      if (kind == ViewKind::kHistory) {
        created.push_back(marks_table(name));
        rest_.create_table(created.back(), define_marks(name));
      }
      rest_.create_table(name, definition);
    } else {
      const auto added = std::span(generation.fields).subspan(stored->second.fields.size());
      if (!added.empty() && !rest_.add_fields(name, stored->second, added)) return false;
    }
    const Generation& live = before.manifest.live;
    if (live.table == name && live.clustering != generation.clustering) {
      rest_.cluster(name, generation.clustering);
    }
    if (generation.max_staleness != (live.table == name ? live.max_staleness : 0)) {
      rest_.execute(fmt::format("ALTER TABLE {} SET OPTIONS (max_staleness = INTERVAL {} SECOND)",
                                quote_table(rest_.project(), name), generation.max_staleness));
    }
    return true;
  }

  Rest& rest_;
  std::mutex mutex_;
  std::condition_variable committed_;
  std::map<TableName, Queue> queues_;
};

}  // namespace walferry::bigquery
