#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "model/schema.h"
#include "postgres/catalog/provider.h"
#include "postgres/client/connection.h"

// What the source's catalogs say of its tables. Reading them takes no lock on any table, so a
// long ALTER of one does not hold up the rest.
namespace walferry::postgres {

// A publication that leaves out changes for a while leaves no trace but a new version of its
// catalog row. A new owner makes one too, and is told from that by comparing with the row as last
// seen.
struct PublicationVersion {
  std::string row;
  Oid owner = 0;
  std::string options;
  // The last `row` that a new owner does not explain.
  std::string stamp;

  bool operator==(const PublicationVersion&) const = default;
};

struct Publication {
  Oid oid = 0;  // 0 if there is none.
  bool owned = false;
  bool all_row_changes = false;  // Inserts, updates and deletes.
  bool truncates = false;
  bool via_root = false;
  bool generated_columns = false;
  bool inserts = false;
  PublicationVersion version;
};

// What is known of every table, selected or not.
struct TableEntry {
  Oid oid = 0;
  TableName name;
  Oid parent = 0;  // Of a partition.
  bool partitioned = false;
  bool unlogged = false;
  bool from_extension = false;
  bool owned = false;
  bool listed = false;   // In the publication by name.
  bool covered = false;  // In the publication by name, by schema or with all tables.
  // The tables that show its rows as their own, as a partition or by inheritance.
  std::set<Oid> ancestors;
  // Left empty for a partition.
  std::vector<std::string> column_names;
  // A materialized view; and whether REFRESH has yet to fill it.
  bool is_view = false;
  bool unpopulated = false;
  // It cannot be made to log its changes: a materialized view, a foreign table, or `opaque`.
  bool has_no_log = false;
  // An extension keeps its rows in a way of its own, as Citus and most access methods do. Neither
  // the stream, nor the write counts, nor ctids can be relied on to show them.
  bool opaque = false;
  // The publication has all tables, except this one or a table that it is a partition of.
  bool excepted = false;
  // As SourceTable::membership, for the publication of inserts. Empty if that does not list it.
  std::string insert_membership;

  [[nodiscard]] bool lists_inserts() const { return !insert_membership.empty(); }
};

struct SourceColumn {
  ColumnId id = 0;
  std::string name;
  Oid type_oid = 0;
  std::int32_t type_modifier = -1;
  Type type;
  // The labels of an enum, or of an array's enum, by their oids.
  std::map<Oid, std::string> labels;
  // Changes when DDL on a type inside this one changes the text of stored values.
  std::string inner_types;
  // The tables whose whole rows its type can hold.
  std::set<Oid> row_types;
  // The names that its type goes by, without modifiers: a domain's first, and then its base type's.
  std::vector<std::string> type_names;
  bool not_null = false;
  bool generated = false;
  bool virtual_generated = false;
  bool in_column_list = true;
  // In those of its inheritance children too.
  bool in_every_list = true;
  // Whether the role may select it.
  bool readable = true;
  // What rows older than the column read as, unless partitions disagree on it.
  std::optional<std::string> backfill;
  bool backfill_certain = true;
};

// A unique index over plain columns that is valid, whole and checked at once.
struct UniqueIndex {
  std::string name;
  // Its constraint, which outlives REINDEX, or else itself.
  Oid stamp = 0;
  std::vector<std::string> columns;
  bool primary = false;
  bool identity = false;
};

// Where a leaf's keys lie: within all of the bounds. If it is `exact`, no other leaf's keys do.
struct KeyRegion {
  std::vector<KeyBound> bounds;
  bool exact = false;

  bool operator==(const KeyRegion&) const = default;
};

// A table that holds rows: a partition, an inheritance child, or an unpartitioned table itself.
struct Leaf {
  Oid oid = 0;
  TableName name;
  Oid file = 0;
  // Changes if it is detached and attached again.
  std::string link;
  // The transaction that attached it; 0 if it was made as a partition, so that it had no earlier
  // bounds or rows.
  Xid attached_by = 0;
  // Its changes are not in the log.
  bool unlogged = false;
  bool full_identity = false;
  // The columns of the replica identity, unless that is full.
  std::vector<std::string> identity;

  KeyRegion keys;
  // It is or is part of a DEFAULT partition, so it takes over the keys of one that is dropped.
  bool is_default = false;

  // The rest is for a table whose leaves are each published by name.
  std::vector<UniqueIndex> indexes;
  // The names of the columns that the table does not have.
  std::set<std::string> own_columns;
  // Whether it generates a column that the table does not, or the other way round.
  bool generates_otherwise = false;
  bool has_virtual_column = false;
  // Whether the role may select all of it by its own name.
  bool readable = true;
  // As in TableEntry; or a chunk that TimescaleDB has compressed.
  bool opaque = false;
  // As in SourceTable.
  std::string membership;
  bool has_row_filter = false;
};

struct SourceTable {
  TableEntry entry;
  std::vector<SourceColumn> columns;
  ColumnId last_column = 0;  // Dropped ones count.
  std::vector<UniqueIndex> indexes;
  std::vector<Leaf> leaves;
  // Whether it has inheritance children. It is then the first of its own leaves.
  bool inherited = false;
  // Whether the role may select any of its columns.
  bool readable = false;
  // Whether row-level security may hide rows from the role.
  bool hides_rows = false;
  // Changes with any DDL on a column, and not with TRUNCATE or VACUUM FULL.
  std::string column_stamp;

  // Whether the stream carries its changes under its own oid.
  bool published = false;
  // Changes if it leaves the publication and returns, or its row filter changes.
  std::string membership;
  bool has_column_list = false;
  bool has_row_filter = false;
  // Those by which it, or any of its partitions, is partitioned.
  std::set<std::string> partition_columns;
};

struct Catalog {
  int server_version = 0;
  // Whether some text is spelled otherwise in a key than in a value; see Charset.
  bool has_twins = false;
  bool standby = false;
  bool may_create_publication = false;
  Provider provider = Provider::kNone;
  bool has_citus = false;
  Publication publication;
  // The one that walferry keeps for tables with no replica identity.
  Publication inserts;
  std::map<Oid, TableEntry> entries;
  std::map<Oid, SourceTable> tables;  // The chosen ones.
  // The tables, their leaves and the composite types whose columns matter.
  std::set<Oid> watched;
  // See catalog_stamp.
  std::string stamp;
  // Every change that this catalog shows was committed below here.
  Lsn position = 0;
};

constexpr const char* kHasCitus = "SELECT to_regclass('pg_dist_partition') IS NOT NULL";

struct PublicationNames {
  std::string all_changes;
  // Empty where walferry keeps none.
  std::string inserts;
};

// `known` is the publication as last seen, if it was. `choose` gets the publication and the
// entries, and picks the tables to read in full.
[[nodiscard]] Catalog read_catalog(Connection& connection, const PublicationNames& publications,
                                   const std::optional<PublicationVersion>& known,
                                   const std::function<std::set<Oid>(const Catalog&)>& choose);

// Cheap to read. While it equals `catalog.stamp`, reading the catalog again would show no change.
[[nodiscard]] std::string catalog_stamp(Connection& connection, const Catalog& catalog);

// Its oid is 0 if there is none.
[[nodiscard]] Publication find_publication(Connection& connection, const std::string& name);

}  // namespace walferry::postgres
