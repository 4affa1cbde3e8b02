#pragma once

#include <algorithm>
#include <vector>

#include "base/each_of.h"
#include "destination/destination.h"
#include "model/typing.h"
#include "plan/desired_table.h"

namespace walferry {

// The spec for a table that has never been copied. It has native types, unless it joins a unified
// table or one of `views` that was stored without them.
[[nodiscard]] inline TableSpec typed_like_peers(FanIn& destination, const TableSpec& spec,
                                                const std::vector<ViewMembership>& views) {
  std::vector<TableName> joined = each_of(views, &ViewMembership::view);
  if (spec.record_source) joined.push_back(spec.name);
  const bool as_text = std::ranges::any_of(
      joined, [&](const TableName& name) { return destination.has_text_typed_member(name); });
  return as_text ? text_typed(spec) : spec;
}

}  // namespace walferry
