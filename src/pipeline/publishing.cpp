#include "pipeline/publishing.h"

#include <algorithm>
#include <functional>
#include <set>

#include "base/error.h"
#include "base/log.h"
#include "postgres/catalog/publication.h"

namespace walferry {
namespace {

// How long a table's lock is waited for. The next look at the catalog tries again.
constexpr std::chrono::seconds kPatience{2};

// Returns why the server refused, or nothing.
std::string attempt(const postgres::Connection& source, const std::function<void()>& change) {
  try {
    change();
    return "";
  } catch (const Error& error) {
    if (source.broken()) throw;
    return error.what();
  }
}

std::set<postgres::Oid> wanted_tables(const Selection& selection) {
  std::set<postgres::Oid> desired;
  for (const auto& [key, copy] : selection.desired)
    desired.insert(copy.to_publish.begin(), copy.to_publish.end());
  return desired;
}

}  // namespace

bool publishes_as_wanted(const postgres::Catalog& catalog, const Selection& selection) {
  const std::set<postgres::Oid> desired = wanted_tables(selection);
  return std::ranges::all_of(catalog.entries, [&](const auto& entry) {
    return desired.contains(entry.first) ? entry.second.covered : !entry.second.listed;
  });
}

PublishingResult update_publication(postgres::Connection& source, const SourceSetup& setup,
                                    const postgres::Catalog& catalog, const Selection& selection) {
  PublishingResult result;
  const std::string name = setup.publication();
  const auto change = [&](const postgres::TableEntry& table, const char* verb,
                          const std::string& sql, const std::function<void()>& run) {
    const std::string refusal = attempt(source, run);
    result.changed = result.changed || refusal.empty();
    if (refusal.empty()) return;
    result.failures[table.name] =
        fmt::format("cannot {} it: {}{}", verb, refusal,
                    table.owned && catalog.publication.owned
                        ? ""
                        : "; have a role that owns it and the publication run: " + sql);
  };

  const std::set<postgres::Oid> desired = wanted_tables(selection);
  for (const auto& [oid, table] : catalog.entries) {
    if (!table.listed || desired.contains(oid)) continue;
    change(table, "unpublish", postgres::unpublish_sql(name, table.name), [&, &gone = table.name] {
      if (!postgres::unpublish(source, name, gone, kPatience)) return;
      log::warn("{}: {}: unpublished", setup.source.name, gone.text());
    });
  }

  std::vector<postgres::Oid> missing;
  std::vector<TableName> names;
  for (const postgres::Oid oid : desired) {
    const postgres::TableEntry& table = catalog.entries.at(oid);
    if (table.covered) continue;
    missing.push_back(oid);
    names.push_back(table.name);
  }
  // Many at once is quick, but cannot wait for a lock. One by one can, and finds the culprit.
  constexpr std::size_t kTablesAtOnce = 50;
  for (std::size_t first = 0; first < names.size(); first += kTablesAtOnce) {
    const std::size_t end = std::min(first + kTablesAtOnce, names.size());
    const std::vector<TableName> group(names.begin() + static_cast<std::ptrdiff_t>(first),
                                       names.begin() + static_cast<std::ptrdiff_t>(end));
    if (group.size() > 1 &&
        attempt(source, [&] { postgres::publish(source, name, group, {}); }).empty()) {
      result.changed = true;
      continue;
    }
    for (std::size_t at = first; at < end; ++at) {
      change(catalog.entries.at(missing[at]), "publish", postgres::publish_sql(name, {names[at]}),
             [&] { postgres::publish(source, name, {names[at]}, kPatience); });
    }
  }
  return result;
}

}  // namespace walferry
