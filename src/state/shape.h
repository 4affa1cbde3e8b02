#pragma once

#include <algorithm>
#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "model/keyless.h"
#include "model/schema.h"
#include "postgres/catalog/catalog.h"

namespace walferry {

// The columns that the stream carries for a table, in order. A Relation message has names but no
// numbers; matching it to a layout says which column each value belongs to.
struct Layout {
  struct Attribute {
    ColumnId id = 0;
    std::string name;
    postgres::Oid type = 0;
    std::int32_t modifier = -1;

    bool operator==(const Attribute&) const = default;
  };

  std::vector<Attribute> attributes;
  // For a layout that DDL has replaced: no commit from here on has it.
  Lsn until = 0;

  bool operator==(const Layout&) const = default;
};

// See postgres::Leaf.
struct LeafShape {
  postgres::Oid file = 0;
  std::string link;
  postgres::Xid attached_by = 0;
  // The stream carries none of its changes.
  bool polled = false;
  // Where leaves are followed by name: the columns that the stream may carry for it beyond the
  // table's layout.
  std::set<std::string> own_columns;
  postgres::KeyRegion keys;
  bool is_default = false;

  bool operator==(const LeafShape&) const = default;
};

// A fingerprint of a source table. It changes with everything that can change the table's rows
// without a word in the stream.
struct Shape {
  postgres::Oid oid = 0;
  // The stream brings its partitions' changes under its own oid.
  bool partitioned = false;
  Layout layout;
  // For the columns that are replicated and have any: see postgres::SourceColumn.
  std::map<ColumnId, std::map<postgres::Oid, std::string>> labels;
  std::map<ColumnId, std::string> inner_types;
  // The excluded columns, with the names under which they are excluded.
  std::map<ColumnId, std::string> excluded;
  // The same for the hashed ones. Their labels and inner types above are hashed too.
  std::map<ColumnId, std::string> hashed;
  ColumnId last_column = 0;
  std::string column_stamp;
  postgres::Oid key_stamp = 0;
  std::string membership;
  std::map<postgres::Oid, LeafShape> leaves;
  Method method = Method::kKey;
  // A row filter or a column list withholds some of it.
  bool narrowed = false;

  // The tables under whose oids the stream carries its changes.
  [[nodiscard]] std::vector<postgres::Oid> streamed_tables() const {
    if (partitioned && method != Method::kRecopy) return {oid};
    std::vector<postgres::Oid> tables;
    for (const auto& [leaf_oid, leaf] : leaves) {
      if (!leaf.polled) tables.push_back(leaf_oid);
    }
    return tables;
  }
  // Whether the leaf can change without a word in the stream; see ChangeWatch.
  [[nodiscard]] bool watches(const LeafShape& leaf) const {
    return leaf.polled || method == Method::kInserts;
  }

  [[nodiscard]] bool is_watched() const {
    return method == Method::kInserts || method == Method::kRecopy ||
           std::ranges::any_of(leaves, [](const auto& leaf) { return leaf.second.polled; });
  }

  // Whether the stream and a load can bring the same row, with no key to make it one; see Cut.
  [[nodiscard]] bool streams_without_key() const {
    return method == Method::kMultiset || method == Method::kInserts;
  }

  bool operator==(const Shape&) const = default;
};

}  // namespace walferry
