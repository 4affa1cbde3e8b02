#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "clickhouse/client/cluster.h"
#include "clickhouse/client/sql.h"
#include "clickhouse/ddl/catalog.h"

namespace walferry::clickhouse {

// The names under which a installer makes its derived objects, to exchange them with those in
// place. Whoever takes over from it drops these first, so a statement that arrives late finds
// nothing to put in.
struct Spares {
  // `member` tells the installers of a unified table apart.
  explicit Spares(const TableName& table, std::string_view member = {});

  [[nodiscard]] TableName next() const {
    return {prefix.space, prefix.table + random_id().substr(0, 8)};
  }

  TableName prefix;
};

// An object that holds no rows for good, and so can be replaced: a view, a Distributed table or an
// overlay. It lists its columns, so that it can be made before the table that it reads is in place.
struct DerivedObject {
  TableName name;
  Role role = Role::kCurrentView;
  std::string id;
  std::string definition;  // What follows the name.
  StoredColumns columns;   // Of an overlay.

  [[nodiscard]] Marker marker() const {
    return {.role = role, .id = id, .stamp = fingerprint(definition)};
  }

  // The statement that makes it under the name `as`, unless that is taken.
  [[nodiscard]] std::string statement(const TableName& as, const Node& node) const;
  // The statements that put it in the place of `present`, which may be null.
  [[nodiscard]] std::vector<std::string> statements(const Node& node, const Object* present,
                                                    const Spares& spares) const;
  [[nodiscard]] bool is(const Object* object) const;
};

// What readers are to see of a table.
struct Exposure {
  TableName name;
  std::string id;
  StoredColumns columns;           // All that the table has.
  std::vector<std::string> shown;  // Those that the view has.
  std::string floor;               // An expression; empty if nothing is hidden.
  std::vector<std::string> key;
  bool fresh = false;
  std::string layout;  // As in the table's marker.
};

// The Distributed table or the overlay, if there is to be one, and then the `_current` view. That
// also has the user's MATERIALIZED columns, and kExactColumn for those who name it.
[[nodiscard]] std::vector<DerivedObject> make_derived(const Cluster& cluster, Exposure exposure);

// The names that a table and its derived objects take; the one that holds the rows is first.
[[nodiscard]] std::vector<TableName> names_taken(const Cluster& cluster, const TableName& table);

// Throws kConfig if something else has one of the derived objects' names.
void check_derived_names(const Cluster& cluster, const TableName& table, const Objects& objects);

// Whether a survey shows them all up to date, with nothing left to drop.
[[nodiscard]] bool installed(const std::vector<DerivedObject>& derived_objects,
                             const Objects& objects);
// Replaces those that `objects`, which must take in the spares, does not show to be up to date.
// Drops an overlay that is not among them. Throws kConfig rather than replace what is not ours.
// Gives whether to look and install again: another statement may have come between.
[[nodiscard]] bool install(const Node& node, const std::vector<DerivedObject>& derived_objects,
                           const Objects& objects, const Spares& spares);

// Moves the overlay's rows into the table. It must be empty before DDL, because a Memory table
// gives no old row the default of an added column.
void drain_overlay(const Node& node, const TableSpec& spec);
void delete_from_overlay(Server& server, const TableName& table, const std::string& condition);

void drop(const Node& node, const TableName& name);
// Drops those of a survey that walferry made, unless a table among them has another owner. Their
// rows leave the disk at once.
void drop_owned(const Node& node, const Objects& objects, const std::string& owner);

// Throws kConfig, saying whose the object is.
[[noreturn]] void refuse_taken(const Object& object);

}  // namespace walferry::clickhouse
