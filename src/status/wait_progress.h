#pragma once

#include <algorithm>
#include <string>
#include <vector>

#include "config/pattern.h"
#include "model/schema.h"

namespace walferry {

// How far a source is from showing readers all that was committed before a `walferry wait` began.
struct WaitProgress {
  struct Table {
    // At the source, then in the destination, then those of its views.
    std::vector<TableName> names;
    bool history = false;
    // False for one that is dropped, and may yet have changes to store.
    bool copied = true;
    // Why readers still lack something; empty once they do not.
    std::string behind;
    std::string error;

    bool operator==(const Table&) const = default;
  };

  // Stands for the moment of the first request, in later ones. Empty if this process only stands
  // by.
  std::string ticket;
  // Why `tables` may not be all that there are; empty once the catalog has been read.
  std::string behind;
  std::string error;
  // False if the source is only ever loaded.
  bool streams = true;
  std::vector<Table> tables;
  // As `not_copied_summary`.
  std::string not_copied;
  // All that are configured. A status can lack one that is being started.
  std::vector<std::string> sources;

  bool operator==(const WaitProgress&) const = default;
};

[[nodiscard]] inline bool any_matches(const std::vector<TablePattern>& patterns,
                                      const std::vector<TableName>& names) {
  return std::ranges::any_of(patterns, [&](const TablePattern& pattern) {
    return std::ranges::any_of(names, [&](const TableName& name) { return pattern.matches(name); });
  });
}

}  // namespace walferry
