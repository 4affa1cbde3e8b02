#include "bigquery/ddl/spare_fields.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "base/each_of.h"
#include "base/error.h"
#include "base/log.h"

namespace walferry::bigquery {
namespace {

// BigQuery drops no field that it clusters or partitions by.
std::vector<std::string> spare_fields(const Generation& generation) {
  std::set<std::string> spare(generation.dropped.begin(), generation.dropped.end());
  for (const Member& member : generation.members) {
    spare.insert(member.retired.begin(), member.retired.end());
  }
  for (const Member& member : generation.members) {
    for (const std::string& name : fields_in_use(member)) spare.erase(name);
  }
  for (const std::string& name : generation.clustering) spare.erase(name);
  spare.erase(generation.partitioning.field);
  std::vector<std::string> names;
  for (const Field& field : generation.fields) {
    if (spare.contains(field.name)) names.push_back(field.name);
  }
  return names;
}

}  // namespace

// The manifest comes first, so that no member that joins meanwhile is given one of them.
std::vector<std::string> drop_spare_fields(Rest& rest, Catalog& catalog, const Manifest& manifest) {
  if (spare_fields(manifest.live).empty()) return {};
  const Manifest stored = catalog.change(view_name(manifest.name), [](Manifest& present) {
    std::vector<std::string>& dropped = present.live.dropped;
    for (const std::string& name : spare_fields(present.live)) {
      if (std::ranges::count(dropped, name) == 0) dropped.push_back(name);
    }
  });
  std::vector<std::string> names = spare_fields(stored.live);
  if (names.empty()) return {};
  try {
    rest.jobs().execute(
        "ddl", fmt::format("ALTER TABLE {} DROP COLUMN IF EXISTS {}",
                           quote_table(rest.project(), stored.live.table),
                           fmt::join(each_of(names, quote_name), ", DROP COLUMN IF EXISTS ")));
    return {};
  } catch (const Error& error) {
    if (error.fault() != Fault::kRejected) throw;
    log::warn("{}: the columns that it has lost are emptied, and not dropped: {}",
              manifest.name.text(), error.what());
    return names;
  }
}

}  // namespace walferry::bigquery
