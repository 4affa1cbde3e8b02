#pragma once

#include <algorithm>
#include <vector>

#include "model/schema.h"

namespace walferry {

// The element whose `id` this is, or null.
template <typename Items>
[[nodiscard]] const Items::value_type* with_id(const Items& items, ColumnId id) {
  const auto found = std::ranges::find_if(items, [&](const auto& item) { return item.id == id; });
  return found == items.end() ? nullptr : &*found;
}

// One column in two specs, which it points into.
struct ColumnChange {
  const Column* before = nullptr;  // Null for one that is added.
  const Column* after = nullptr;   // Null for one that is dropped.
};

// One change for each column of `to`, in its order, and then those that are dropped.
[[nodiscard]] inline std::vector<ColumnChange> diff_columns(const TableSpec& from,
                                                            const TableSpec& to) {
  std::vector<ColumnChange> changes;
  changes.reserve(to.columns.size());
  for (const Column& column : to.columns) {
    changes.push_back({with_id(from.columns, column.id), &column});
  }
  for (const Column& column : from.columns) {
    if (with_id(to.columns, column.id) == nullptr) changes.push_back({&column, nullptr});
  }
  return changes;
}

}  // namespace walferry
