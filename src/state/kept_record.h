#pragma once

#include <algorithm>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "model/schema.h"
#include "model/version.h"
#include "postgres/catalog/catalog.h"

namespace walferry {

// Which of the rows that the source throws away stay in a copy.
struct Keeps {
  bool deleted = false;
  bool truncated = false;
  // Those of a partition or child that is dropped or detached.
  bool dropped = false;

  [[nodiscard]] bool any() const { return deleted || truncated || dropped; }
  bool operator==(const Keeps&) const = default;
};

// What is stored about a copy that keeps rows. A floor would hide them, so its reloads raise none.
// They delete the rows that have vanished one by one, as a load of some leaves does.
struct KeptRecord {
  // A destination table as it was when the copy went stale. If a load replaces it, the kept rows
  // are carried over.
  struct Earlier {
    std::string id;
    postgres::Oid source = 0;
    // It has one of these. There are two if an ALTER was under way.
    std::vector<TableSpec> specs;

    bool operator==(const Earlier&) const = default;
  };

  // For each leaf: among its keys, an older row than this may be one that is kept.
  std::map<postgres::Oid, Version> below;
  // The table has had partitions or children.
  bool had_leaves = false;
  // Of the last load of the whole table. It stands in for the floor where the stream is concerned.
  Version loaded_at;
  // Until a load has been exposed.
  std::vector<Earlier> earlier;
  // A unified table is never replaced. Before a member's columns change there, its rows are copied
  // to a stash: a table that then stands for it in `earlier`. These are all that may exist.
  std::set<TableName> stashes;

  // One whose rows have been carried back, or that was never filled to the end. Null if none is.
  [[nodiscard]] const TableName* spent_stash() const {
    for (const TableName& name : stashes) {
      const auto is_it = [&](const Earlier& table) { return table.specs.front().name == name; };
      if (std::ranges::none_of(earlier, is_it)) return &name;
    }
    return nullptr;
  }

  bool operator==(const KeptRecord&) const = default;
};

}  // namespace walferry
