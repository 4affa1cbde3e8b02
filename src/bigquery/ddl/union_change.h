#pragma once

#include <map>
#include <optional>
#include <string>

#include "base/error.h"
#include "bigquery/ddl/catalog.h"
#include "bigquery/ddl/membership.h"

namespace walferry::bigquery {

// As Catalog::change, for one member's change to a union. The union may be refused for what it
// still says of another member, such as a column that this has lost or retyped. That member may be
// waiting for this one in the same way, as when one migration has changed them all. So a second try
// first brings them all up to date.
inline void change_union(Catalog& catalog, const TableName& view, const Catalog::Edit& edit) {
  try {
    catalog.change(view, edit);
    return;
  } catch (const Error& error) {
    if (error.fault() == Fault::kTransient) throw;
  }
  std::map<std::string, Manifest> present;
  const Manifest whole = catalog.read(view);
  for (const Member& member : whole.live.members) {
    // A history keeps its table through a rename.
    const std::optional<TableName> name =
        member.history ? catalog.view_of(member.history->table) : member.view;
    Manifest own = name && whole.is_union() ? catalog.read(*name) : Manifest{};
    if (own.has_table() && own.live.members.front().owner == member.owner) {
      present[member.record_source] = std::move(own);
    }
  }
  catalog.change(view, [&](Manifest& manifest) {
    for (Member& member : manifest.live.members) {
      if (present.contains(member.record_source)) {
        follow_view(member, present.at(member.record_source));
      }
    }
    edit(manifest);
  });
}

}  // namespace walferry::bigquery
