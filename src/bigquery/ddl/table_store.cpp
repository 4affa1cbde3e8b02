#include "bigquery/ddl/table_store.h"

#include <algorithm>
#include <span>

#include "base/each_of.h"
#include "base/error.h"
#include "base/log.h"
#include "bigquery/ddl/manifest_edits.h"
#include "bigquery/ddl/succession.h"
#include "bigquery/history/layout.h"
#include "bigquery/staleness.h"

namespace walferry::bigquery {
namespace {

constexpr std::string_view kSignpost = "Written by walferry. Read it through the view ";

// With no manifest, nothing says whether such a column was dropped or has another name by now.
void require_heirs(const TableName& table, const Inheritance& inheritance, const Generation& to) {
  for (const std::string& field : inheritance.from->guarded) {
    if (std::ranges::count(to.fields, field, &Field::name) != 0) continue;
    fail(Fault::kConfig,
         "{} has lost its view, so walferry cannot tell which column is to get the policy tag of "
         "its column {}; drop that table, and tag the new one",
         table.text(), field);
  }
}

}  // namespace

std::string signpost(const TableName& view) {
  return std::string(kSignpost) + view.text();
}

std::optional<TableName> view_in_signpost(const StoredTable& table) {
  if (!table.description.starts_with(kSignpost)) return std::nullopt;
  return split_name(std::string_view(table.description).substr(kSignpost.size()));
}

std::optional<Manifest> peek_manifest(Rest& rest, const TableName& view) {
  const std::optional<StoredTable> stored = rest.find(view);
  return stored ? read_manifest(view, stored->query) : std::nullopt;
}

void require_unfiltered(Rest& rest, const TableName& table,
                        const std::vector<std::string>& fields) {
  if (fields.empty()) return;
  for (const RowPolicy& policy : rest.access().row_policies(table)) {
    const std::vector<std::string> named = fields_named_in(policy.filter, fields);
    if (named.empty()) continue;
    fail(Fault::kConfig,
         "the row access policy {} of {} filters by {}, which is about to hold no values, as its "
         "column is gone or has another type; this goes on once no policy names it",
         policy.id, table.text(), named.front());
  }
}

bool TableStore::store(const TableName& view, const StoredView& before, const Manifest& manifest,
                       std::vector<TableName>& created) {
  const auto stores = [&](const Generation& generation) {
    const Generation* old = before.manifest.find(generation.table);
    if (old == nullptr) {
      make(view, manifest.kind, generation, forebear_in(before, manifest), created);
    } else if (!change(before, generation)) {
      return false;
    }
    if (old != nullptr && old->table_staleness != old->max_staleness) {
      log::warn(
          "{}: max_staleness was changed in BigQuery, and is put back; set it in walferry's "
          "configuration",
          view.text());
    }
    if (generation.max_staleness != generation.table_staleness) {
      set_staleness(rest_, generation.table, generation.max_staleness);
    }
    return true;
  };
  if (manifest.has_table() && !stores(manifest.live)) return false;
  if (manifest.pending && !stores(*manifest.pending)) return false;
  // A load can take hours, in which the rules may have changed.
  const std::optional<Generation>& staged = before.manifest.pending;
  const bool swaps = staged && staged->table == manifest.live.table && before.manifest.has_table();
  return !swaps || hand_over(forebear_in(before, manifest).value(), manifest.live);
}

std::optional<TableStore::Forebear> TableStore::forebear_in(const StoredView& before,
                                                            const Manifest& manifest) {
  if (before.manifest.has_table() || before.manifest.pending) {
    const Manifest& old = before.manifest;
    const Generation& generation = old.has_table() ? old.live : *old.pending;
    return Forebear{generation, before.tables.at(generation.table)};
  }
  std::optional<StoredTable> stored = manifest.model ? rest_.find(*manifest.model) : std::nullopt;
  if (!stored) return std::nullopt;
  const std::optional<TableName> view = view_in_signpost(*stored);
  const std::optional<Manifest> own = view ? peek_manifest(rest_, *view) : std::nullopt;
  const Generation* known = own ? own->find(*manifest.model) : nullptr;
  return Forebear{known != nullptr ? *known : Generation{*manifest.model}, std::move(*stored)};
}

void TableStore::make(const TableName& view, ViewKind kind, const Generation& generation,
                      const std::optional<Forebear>& forebear, std::vector<TableName>& created) {
  const TableName& name = generation.table;
  Inheritance inheritance;
  std::vector<RowPolicy> policies;
  if (forebear) {
    const Generation& old = forebear->generation;
    inheritance = {&forebear->stored, heirs_of(old, generation), true};
    if (old.members.empty()) require_heirs(old.table, inheritance, generation);
    policies = policies_for(*forebear, generation, inheritance);
  }
  TableDefinition definition = define_table(kind, generation);
  definition.description = signpost(view);
  created.push_back(name);
  if (kind == ViewKind::kHistory) {
    created.push_back(marks_table(name));
    rest_.create_table(created.back(), define_marks(name),
                       {inheritance.from, {}, inheritance.whole});
  }
  rest_.create_table(name, definition, inheritance);
  if (!policies.empty()) rest_.access().set_row_policies(name, policies);
  if (forebear) rest_.access().copy_grants(forebear->generation.table, name);
}

bool TableStore::change(const StoredView& before, const Generation& generation) {
  const TableName& name = generation.table;
  const Generation& old = *before.manifest.find(name);
  const StoredTable& stored = before.tables.at(name);
  require_unfiltered(rest_, name, vacated_fields(old, generation));
  const auto added = std::span(generation.fields).subspan(stored.fields.size());
  if (!rest_.extend(name, stored, added, {&stored, heirs_of(old, generation)})) return false;
  if (old.clustering != generation.clustering) rest_.cluster(name, generation.clustering);
  return true;
}

bool TableStore::hand_over(const Forebear& forebear, const Generation& generation) {
  const TableName& name = generation.table;
  const Inheritance inheritance{&forebear.stored, heirs_of(forebear.generation, generation), true};
  const std::optional<StoredTable> stored = rest_.find_again(name);
  if (!stored || !rest_.extend(name, *stored, {}, inheritance)) return false;
  rest_.access().set_row_policies(name, policies_for(forebear, generation, inheritance));
  rest_.access().copy_grants(forebear.generation.table, name);
  return true;
}

std::vector<RowPolicy> TableStore::policies_for(const Forebear& forebear, const Generation& heir,
                                                const Inheritance& inheritance) {
  const TableName& table = forebear.generation.table;
  const std::vector<std::string> fields = each_of(forebear.stored.fields, &Field::name);
  // A stash has some columns of one member, and no readers. A policy less only shows fewer rows, as
  // long as one is left.
  const bool is_stash = std::ranges::count(fields, kRecordSource) != 0 &&
                        std::ranges::count(heir.fields, kRecordSource, &Field::name) == 0;
  std::vector<RowPolicy> policies;
  std::string lost;
  for (RowPolicy& policy : rest_.access().row_policies(table)) {
    const auto filter = filter_for_heirs(policy.filter, fields, inheritance.heirs);
    if (filter) {
      policies.push_back({policy.id, *filter, std::move(policy.grantees)});
    } else {
      lost = policy.id;
    }
  }
  if (!lost.empty() && (!is_stash || policies.empty())) {
    fail(
        Fault::kConfig,
        "the row access policy {} of {} cannot be carried over to a new table, since a column that "
        "it names is gone or has another name; readers keep the old table until no policy names "
        "that column",
        lost, table.text());
  }
  return policies;
}

}  // namespace walferry::bigquery
