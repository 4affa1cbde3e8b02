#include "bigquery/ddl/catalog.h"

#include <algorithm>
#include <chrono>
#include <set>

#include "base/error.h"
#include "base/lease_check.h"
#include "bigquery/history/layout.h"

namespace walferry::bigquery {
namespace {

constexpr std::chrono::seconds kViewPatience{30};

// Whether the stored view differs from `query` in more than the manifest on their first lines.
bool is_edited(const std::optional<StoredTable>& view, std::string_view query) {
  const auto rest = [](std::string_view text) {
    return text.substr(std::min(text.find('\n'), text.size()));
  };
  return view && rest(view->query) != rest(query);
}

bool has_other_staleness(const Manifest& manifest) {
  return manifest.live.max_staleness != manifest.live.table_staleness;
}

}  // namespace

std::pair<Manifest, bool> Catalog::inspect(const TableName& view) {
  StoredView found = load(view, rest_.find_again(view));
  const bool sound = found.view && !found.view->expires && !has_other_staleness(found.manifest) &&
                     !is_edited(found.view, view_query(rest_.project(), found.manifest)) &&
                     std::ranges::none_of(found.manifest.discarded, [&](const TableName& table) {
                       return rest_.find(table).has_value();
                     });
  return {std::move(found.manifest), sound};
}

std::optional<TableName> Catalog::view_of(const TableName& table) {
  const std::optional<StoredTable> stored = rest_.find_again(table);
  if (!stored) return std::nullopt;
  std::optional<TableName> view = view_in_signpost(*stored);
  if (!view) {
    fail(Fault::kConfig, "the description of {} has been edited; make it \"{}\" again",
         table.text(), signpost({"DATASET", "VIEW"}));
  }
  return view;
}

TableName Catalog::moved_table(const TableName& id, const TableName& view) {
  const std::optional<Manifest> manifest = peek_manifest(rest_, view);
  return manifest && manifest->live.origin == id ? manifest->live.table : id;
}

std::optional<TableName> Catalog::last_table(const TableName& id, const TableName& view) {
  TableName table = moved_table(id, view);
  if (rest_.find(table)) return table;
  // Its rows may have been moved, and then the view that said where to was dropped.
  std::optional<TableName> newest;
  std::uint64_t made_at = 0;
  const std::set<std::string> datasets{id.space, rest_.datasets().ready_for_table(view.space)};
  for (const std::string& dataset : datasets) {
    for (const TableName& name : rest_.list(dataset, id.table)) {
      const std::optional<StoredTable> stored = rest_.find(name);
      if (!stored || !view_in_signpost(*stored) || stored->created_at < made_at) continue;
      newest = name;
      made_at = stored->created_at;
    }
  }
  return newest;
}

Manifest Catalog::change(const TableName& view, const Edit& edit) {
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

// The new view is made, then the tables are pointed at it, and only then is the old one dropped.
bool Catalog::rename(const TableName& table, const TableName& from, const TableName& to) {
  std::optional<TableName> current = view_of(table);
  if (!current) return false;
  StoredView old = load(*current, rest_.find(*current));
  // A late request of an earlier rename has pointed the table at a name that it has left.
  if (old.manifest.find(table) == nullptr) {
    current = view_name(from);
    old = load(*current, rest_.find(*current));
  }
  Manifest& manifest = old.manifest;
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
    for (const auto& [name, stored] : old.tables) {
      const bool crosses = view.space != current->space && is_backing_dataset(name.space);
      if (crosses && !rest_.datasets().authorize(view.space, name.space)) return false;
    }
    manifest.name = to;
    if (!rest_.put_view(view, view_query(rest_.project(), manifest), present ? present->etag : "",
                        kViewDescription, &old.view.value())) {
      fail(Fault::kTransient, "the view {} changed while it was being made", view.text());
    }
    rest_.access().copy_grants(*current, view);
  }
  for (const auto& [name, stored] : old.tables) rest_.describe_table(name, signpost(view));
  for (const TableName& left : {*current, view_name(from)}) {
    if (left != view && is_a_copy(left, rest_.find(left))) rest_.drop(left);
  }
  return true;
}

// The view goes last, as nothing else leads to the tables.
void Catalog::drop(const TableName& view, const std::string& owner) {
  const StoredView found = load(view, rest_.find(view));
  const Manifest& manifest = found.manifest;
  if (!found.view) return;
  if (manifest.kind != ViewKind::kSingle && manifest.kind != ViewKind::kHistory) return;
  if (!manifest.empty() && manifest.live.members.front().owner != owner) return;
  drop_discarded(manifest);
  if (manifest.pending) rest_.drop(manifest.pending->table);
  if (manifest.has_table() && manifest.is_history()) rest_.drop(marks_table(manifest.live.table));
  if (manifest.has_table()) rest_.drop(manifest.live.table);
  rest_.drop(view);
}

StoredView Catalog::load(const TableName& view, std::optional<StoredTable> stored) {
  StoredView found{std::move(stored)};
  if (!found.view) return found;
  std::optional<Manifest> written = read_manifest(view, found.view->query);
  if (!written) {
    fail(Fault::kConfig,
         "{} exists in BigQuery and walferry did not make it; drop it, or choose another name",
         view.text());
  }
  Manifest& manifest = found.manifest = std::move(*written);
  const auto exists = [&](Generation& generation) {
    const std::optional<StoredTable> table = rest_.find_again(generation.table);
    if (!table || is_elsewhere(generation.table, *table, view)) return false;
    generation.fields = table->fields;
    generation.guarded = table->guarded;
    generation.table_staleness = table->max_staleness;
    generation.exists = true;
    found.tables[generation.table] = *table;
    return true;
  };
  if (manifest.has_table() && !exists(manifest.live)) manifest.live = {};
  if (manifest.pending && !exists(*manifest.pending)) manifest.pending.reset();
  return found;
}

// Whether the table belongs to another view than this one, which only copies that.
// A rename that is cut short leaves such a copy, and so does a request of one that arrives late.
// Taken for the table's view, it would have a new table of its name write into that table.
bool Catalog::is_elsewhere(const TableName& name, const StoredTable& table, const TableName& view) {
  const std::optional<TableName> other = view_in_signpost(table);
  if (!other || other == view) return false;
  const std::optional<Manifest> manifest = peek_manifest(rest_, *other);
  return manifest && manifest->find(name) != nullptr;
}

void Catalog::drop_discarded(const Manifest& manifest) {
  for (const TableName& table : manifest.discarded) rest_.drop(table);
}

// Loads, after mending what an attempt that was cut short has left.
StoredView Catalog::recover(const TableName& view, std::vector<TableName>& created) {
  StoredView found = load(view, rest_.find(view));
  // A lost attempt leaves tables behind, unless it was only the reply that was lost.
  for (const TableName& table : created) {
    const Manifest& manifest = found.manifest;
    const bool named = manifest.find(table) != nullptr || table == marks_table(manifest.live.table);
    if (!named && rest_.find(table)) rest_.drop(table);
  }
  created.clear();
  // A table loses its expiration before any view names it.
  if (!found.view || !found.view->expires) return found;
  rest_.keep(view);
  return load(view, rest_.find(view));
}

void Catalog::commit(const TableName& view, const std::vector<Request*>& requests,
                     std::vector<TableName>& created) {
  for (Backoff backoff = kCallBackoff;;) {
    StoredView before = recover(view, created);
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
      manifest.live.table_staleness = manifest.live.max_staleness;
      for (Request* request : requests) request->result = manifest;
      return;
    }
    if (!backoff.pause(kViewPatience)) {
      fail(Fault::kTransient, "others keep changing the view {}", view.text());
    }
  }
}

bool Catalog::store(const TableName& view, const StoredView& before, const Manifest& manifest,
                    std::vector<TableName>& created) {
  const std::string query = view_query(rest_.project(), manifest);
  const bool edited = !manifest.empty() && is_edited(before.view, query);
  // A view is emptied, never dropped: a drop takes no etag, and another member may be joining.
  const bool changed = manifest != before.manifest || edited;
  // Tables come first, as a view cannot name what does not exist.
  if ((changed || has_other_staleness(manifest)) &&
      !tables_.store(view, before, manifest, created)) {
    return false;
  }
  if (changed && !rest_.put_view(view, query, before.view ? before.view->etag : "")) return false;
  drop_discarded(manifest);
  return true;
}

}  // namespace walferry::bigquery
