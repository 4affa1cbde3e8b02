#include "pipeline/publishing.h"

#include <algorithm>
#include <set>

#include "base/error.h"
#include "base/log.h"
#include "postgres/publication.h"

namespace walferry {
namespace {

// Returns why the server refused, or nothing.
std::string attempt(postgres::Connection& source, const std::string& sql) {
  try {
    postgres::alter_publication(source, sql);
    return "";
  } catch (const Error& error) {
    if (source.broken()) throw;
    return error.what();
  }
}

std::set<postgres::Oid> wanted_tables(const Selection& selection) {
  std::set<postgres::Oid> wanted;
  for (const auto& [key, copy] : selection.wanted) wanted.insert(copy.shape.oid);
  return wanted;
}

}  // namespace

bool publishes_as_wanted(const postgres::Catalog& catalog, const Selection& selection) {
  const std::set<postgres::Oid> wanted = wanted_tables(selection);
  return std::ranges::all_of(catalog.entries, [&](const auto& entry) {
    return wanted.contains(entry.first) ? entry.second.covered : !entry.second.listed;
  });
}

PublishingResult update_publication(postgres::Connection& source, const SourceSetup& setup,
                                    const postgres::Catalog& catalog, const Selection& selection) {
  PublishingResult result;
  const std::string name = setup.publication();
  const auto change = [&](const postgres::TableEntry& table, const char* verb,
                          const std::string& sql) {
    const std::string refusal = attempt(source, sql);
    result.changed = result.changed || refusal.empty();
    if (refusal.empty()) return true;
    result.failures[table.name] =
        fmt::format("cannot {} it: {}{}", verb, refusal,
                    table.owned && catalog.publication.owned
                        ? ""
                        : "; have a role that owns it and the publication run: " + sql);
    return false;
  };

  const std::set<postgres::Oid> wanted = wanted_tables(selection);
  for (const auto& [oid, table] : catalog.entries) {
    if (!table.listed || wanted.contains(oid)) continue;
    if (change(table, "unpublish", postgres::unpublish_sql(name, table.name))) {
      log::warn("{}: {}: unpublished", setup.source.name, table.name.text());
    }
  }

  std::vector<postgres::Oid> missing;
  std::vector<TableName> names;
  for (const postgres::Oid oid : wanted) {
    const postgres::TableEntry& table = catalog.entries.at(oid);
    if (table.covered) continue;
    missing.push_back(oid);
    names.push_back(table.name);
  }
  // Adding a table waits for its lock; all at once is quick, one by one finds the culprit.
  constexpr std::size_t kTablesAtOnce = 50;
  for (std::size_t first = 0; first < names.size(); first += kTablesAtOnce) {
    const std::size_t end = std::min(first + kTablesAtOnce, names.size());
    const std::vector<TableName> group(names.begin() + static_cast<std::ptrdiff_t>(first),
                                       names.begin() + static_cast<std::ptrdiff_t>(end));
    if (group.size() > 1 && attempt(source, postgres::publish_sql(name, group)).empty()) {
      result.changed = true;
      continue;
    }
    for (std::size_t at = first; at < end; ++at) {
      change(catalog.entries.at(missing[at]), "publish", postgres::publish_sql(name, {names[at]}));
    }
  }
  return result;
}

}  // namespace walferry
