#include "postgres/catalog/catalog.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "postgres/catalog/partition_bound.h"
#include "postgres/catalog/server.h"
#include "postgres/catalog/types.h"
#include "postgres/client/sql.h"
#include "postgres/table/table_access.h"

namespace walferry::postgres {
namespace {

constexpr const char* kPublication = R"(
  SELECT oid, pg_has_role(pubowner, 'USAGE'), pubinsert AND pubupdate AND pubdelete, pubtruncate,
    pubviaroot, to_jsonb(p)->>'pubgencols' = 's', puballtables, xmin, pubowner,
    to_jsonb(p) - 'pubowner', pubinsert
  FROM pg_publication p WHERE pubname = $1)";

// The first gap is for what PostgreSQL 15 added: publishing by schema, row filters and column
// lists. The second is for Citus's tables. Percona's tde_heap is a heap under another name.
constexpr const char* kEntries = R"(
  SELECT c.oid, n.nspname, c.relname,
    (SELECT inhparent FROM pg_inherits WHERE inhrelid = c.oid AND c.relispartition),
    c.relkind = 'p', c.relpersistence = 'u' OR c.relkind IN ('f', 'm'),
    c.oid IN (SELECT objid FROM pg_depend WHERE classid = 'pg_class'::regclass AND deptype = 'e'),
    pg_has_role(c.relowner, 'USAGE'), r.oid, {},
    c.relkind, c.relispopulated,
    (SELECT oid FROM pg_publication_rel WHERE prrelid = c.oid AND prpubid = $2),
    to_jsonb(r)->>'prexcept' = 'true',
    {} OR c.relam IN (SELECT oid FROM pg_am
      WHERE amhandler::text <> 'heap_tableam_handler' AND amname <> 'tde_heap')
  FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
  LEFT JOIN pg_publication_rel r ON r.prrelid = c.oid AND r.prpubid = $1
  WHERE (c.relkind IN ('r', 'p', 'm')
      OR c.relkind = 'f' AND c.oid IN (SELECT inhrelid FROM pg_inherits))
    AND c.relpersistence <> 't' AND n.nspname NOT IN ('pg_catalog', 'information_schema'))";
constexpr const char* kEntriesSince15 = R"(
    (SELECT oid FROM pg_publication_namespace WHERE pnpubid = $1 AND pnnspid = n.oid),
    r.prqual IS NOT NULL, ' ' || r.prattrs::text || ' ')";

constexpr const char* kChildren = R"(
  SELECT inhparent, inhrelid, i.xmin FROM pg_inherits i JOIN pg_class c ON c.oid = inhrelid
  WHERE c.relkind IN ('r', 'f') AND NOT c.relispartition ORDER BY inhrelid)";

// The numbers below 16384 are those of PostgreSQL's own tables.
constexpr const char* kAllColumnNames = R"(
  SELECT attrelid, attname FROM pg_class c JOIN pg_attribute ON attrelid = c.oid
  WHERE c.oid >= 16384 AND relkind IN ('r', 'p', 'm') AND NOT relispartition AND attnum > 0
    AND NOT attisdropped ORDER BY attrelid, attnum)";

constexpr const char* kChildColumns = R"(
  SELECT attrelid, attname, attnum, attgenerated,
    attnotnull AND NOT EXISTS (SELECT FROM pg_constraint WHERE conrelid = attrelid
      AND contype = 'n' AND NOT convalidated AND conkey[1] = attnum)
  FROM pg_attribute WHERE attrelid = ANY($1::oid[]) AND attnum > 0 AND NOT attisdropped)";

constexpr const char* kRelations = R"(
  SELECT c.oid, c.relfilenode, c.relreplident,
    (SELECT xmin FROM pg_inherits WHERE inhrelid = c.oid AND c.relispartition),
    has_any_column_privilege(c.oid, 'SELECT') AND has_schema_privilege(c.relnamespace, 'USAGE'),
    {}, c.relnatts,
    (SELECT sum(xmin::text::int8) FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0),
    has_table_privilege(c.oid, 'SELECT') AND has_schema_privilege(c.relnamespace, 'USAGE')
  FROM pg_class c WHERE c.oid = ANY($1::oid[]))";

// Given no table to take names from, pg_get_expr locks none. A row type is made with its table, and
// so is a system column. ATTACH rewrites every other column's row, even in that same transaction.
constexpr const char* kPartitionBounds = R"(
SELECT c.oid, pg_get_expr(c.relpartbound, 0), a.attname, i.xmin = t.xmin AND EXISTS (
  SELECT FROM pg_attribute own JOIN pg_attribute system USING (attrelid)
  WHERE attrelid = c.oid AND own.attnum > 0 AND NOT own.attisdropped AND system.attnum = -1
    AND own.xmin = system.xmin AND own.cmin = system.cmin)
FROM pg_class c JOIN pg_inherits i ON inhrelid = c.oid JOIN pg_type t ON t.oid = c.reltype
JOIN pg_partitioned_table ON partrelid = inhparent
LEFT JOIN pg_attribute a ON attrelid = partrelid AND attnum = partattrs[0]
  AND (SELECT opcdefault FROM pg_opclass WHERE oid = partclass[0])
  AND NOT EXISTS (SELECT FROM pg_collation WHERE oid = partcollation[0] AND NOT collisdeterministic)
WHERE c.oid = ANY($1::oid[]))";

constexpr const char* kPartitionColumns = R"(
  SELECT partrelid, attname FROM pg_partitioned_table
  JOIN pg_attribute ON attrelid = partrelid AND attnum = ANY(partattrs)
  WHERE partrelid = ANY($1::oid[]))";

constexpr const char* kColumns = R"(
  SELECT attrelid, attnum, attname, atttypid, atttypmod, format_type(atttypid, atttypmod),
    attnotnull AND NOT EXISTS (SELECT FROM pg_constraint WHERE conrelid = attrelid
      AND contype = 'n' AND NOT convalidated AND conkey[1] = attnum),
    attgenerated, has_column_privilege(attrelid, attnum, 'SELECT')
  FROM pg_attribute WHERE attrelid = ANY($1::oid[]) AND attnum > 0 AND NOT attisdropped
  ORDER BY attrelid, attnum)";

constexpr const char* kBackfills = R"(
  SELECT attrelid, attname, array_to_string(attmissingval, '')
  FROM pg_attribute WHERE attrelid = ANY($1::oid[]) AND atthasmissing AND NOT attisdropped)";

constexpr const char* kIndexes = R"(
  SELECT i.indrelid, c.relname, i.indisprimary, i.indisreplident, a.attname,
    coalesce((SELECT oid FROM pg_constraint WHERE conrelid = i.indrelid
      AND conindid = i.indexrelid AND contype IN ('p', 'u')), i.indexrelid)
  FROM pg_index i JOIN pg_class c ON c.oid = i.indexrelid
  CROSS JOIN generate_series(0, i.indnkeyatts - 1) place
  JOIN pg_attribute a ON a.attrelid = i.indrelid AND a.attnum = i.indkey[place]
  WHERE i.indrelid = ANY($1::oid[]) AND i.indisunique AND i.indisvalid AND i.indimmediate
    AND i.indpred IS NULL AND i.indexprs IS NULL
  ORDER BY i.indrelid, c.relname, place)";

// How the publication holds one table.
struct Membership {
  std::string stamp;
  bool row_filter = false;
  std::string column_list;  // Column numbers with a space on either side, or empty.

  [[nodiscard]] bool lists(ColumnId id) const {
    return column_list.empty() || column_list.find(fmt::format(" {} ", id)) != std::string::npos;
  }
};

struct ChildColumn {
  ColumnId id = 0;
  char generated = '\0';
  bool not_null = false;
};

// What is read for chosen tables and for their leaves alike.
struct RelationFacts {
  Oid file = 0;
  char identity = 'd';
  Xid attached_by = 0;
  // Of a partition: its bound, and the first column that it is on.
  std::string bound;
  std::string bound_column;
  bool made_as_partition = false;
  std::set<std::string> partition_columns;
  bool readable = false;
  std::vector<UniqueIndex> indexes;
  std::map<std::string, std::string> backfills;
  // Of an inheritance child, or a partition that may have a key of its own.
  std::map<std::string, ChildColumn> columns;
};

Publication publication_in(const Row& row) {
  return {
      row.oid(0),  row.flag(1), row.flag(2),  row.flag(3),
      row.flag(4), row.flag(5), row.flag(10), {row.text(7), row.oid(8), row.text(9), row.text(7)}};
}

class CatalogReader {
 public:
  explicit CatalogReader(Connection& connection) : connection_(connection) {
    catalog_.server_version = connection.server_version();
    catalog_.has_twins = connection.charset() != nullptr && connection.charset()->has_twins();
  }

  Catalog read(const PublicationNames& publications, const std::optional<PublicationVersion>& known,
               const std::function<std::set<Oid>(const Catalog&)>& choose) {
    Transaction transaction(connection_, "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY");
    if (connection_.query(kMoneyLocale).front().text(0) != connection_.money().locale) {
      // This has all connections made anew.
      fail(Fault::kTransient, "its lc_monetary has changed");
    }
    const Result server = connection_.query(
        "SELECT pg_is_in_recovery(), has_database_privilege(current_database(), 'CREATE')");
    catalog_.standby = server.front().flag(0);
    catalog_.may_create_publication = server.front().flag(1);
    catalog_.has_citus = connection_.query(kHasCitus).front().flag(0);
    catalog_.provider = read_provider(connection_);
    read_publication(publications.all_changes, known);
    catalog_.inserts = find_publication(connection_, publications.inserts);
    read_entries();
    read_children();
    except_partitions();
    read_column_names();
    const std::set<Oid> chosen = choose(catalog_);
    for (const Oid oid : chosen) {
      catalog_.tables[oid].entry = catalog_.entries.at(oid);
      watch(oid);
    }
    read_relations();
    read_partition_bounds();
    read_indexes();
    read_columns(chosen);
    read_child_columns();
    for (auto& [oid, table] : catalog_.tables) {
      table.indexes = facts_[oid].indexes;
      add_leaves(table, oid, "");
      settle_membership(table);
      add_children(table);
      settle_partitions(table);
      settle_backfills(table);
    }
    catalog_.stamp = catalog_stamp(connection_, catalog_);
    catalog_.position = log_end(connection_);
    transaction.commit();
    return std::move(catalog_);
  }

 private:
  void read_publication(const std::string& name, const std::optional<PublicationVersion>& known) {
    for (const Row& row : connection_.query(kPublication, {name})) {
      catalog_.publication = publication_in(row);
      all_tables_ = row.flag(6);
      PublicationVersion& version = catalog_.publication.version;
      if (known && known->options == version.options &&
          (known->row == version.row || known->owner != version.owner)) {
        version.stamp = known->stamp;
      }
    }
  }

  void read_entries() {
    const std::string sql = fmt::format(
        kEntries, catalog_.server_version >= 150000 ? kEntriesSince15 : "NULL, false, NULL",
        catalog_.has_citus ? "c.oid IN (SELECT logicalrelid::oid FROM pg_dist_partition)"
                           : "false");
    for (const Row& row : connection_.query(sql, {std::to_string(catalog_.publication.oid),
                                                  std::to_string(catalog_.inserts.oid)})) {
      const bool excepted = row.flag(15);
      const bool listed = row.cell(8) && !excepted;
      const bool wholesale = (all_tables_ || row.cell(9)) && !excepted;
      const TableName name{row.text(1), row.text(2)};
      TableEntry entry{row.oid(0),  name,        row.oid(3), row.flag(4),        row.flag(5),
                       row.flag(6), row.flag(7), listed,     listed || wholesale};
      entry.is_view = row.letter(12) == 'm';
      entry.unpopulated = !row.flag(13);
      entry.excepted = excepted;
      entry.opaque = row.flag(16);
      entry.unlogged = entry.unlogged || entry.opaque;
      entry.has_no_log = entry.is_view || row.letter(12) == 'f' || entry.opaque;
      if (row.cell(14)) entry.insert_membership = catalog_.inserts.version.row + "+" + row.text(14);
      catalog_.entries[entry.oid] = entry;
      if (entry.parent != 0) partitions_[entry.parent].push_back(entry.oid);
      // A schema that is published as a whole overrides its tables' row filters.
      memberships_[entry.oid] = {
          fmt::format("{}/{}/{}", catalog_.publication.version.stamp, row.text(8), row.text(9)),
          row.flag(10) && !wholesale, row.text(11)};
    }
  }

  // EXCEPT lists a partitioned table's root alone, and each inheritance child that it takes in.
  void except_partitions() {
    for (auto& [oid, entry] : catalog_.entries) {
      for (Oid above = entry.parent; above != 0; above = catalog_.entries.at(above).parent) {
        entry.excepted = entry.excepted || catalog_.entries.at(above).excepted;
      }
      entry.covered = entry.covered && !entry.excepted;
    }
  }

  void read_column_names() {
    for (const Row& row : connection_.query(kAllColumnNames)) {
      const auto entry = catalog_.entries.find(row.oid(0));
      if (entry != catalog_.entries.end()) entry->second.column_names.push_back(row.text(1));
    }
  }

  void read_children() {
    for (const Row& row : connection_.query(kChildren)) {
      // Another session's temporary child shows no rows to anyone else.
      if (catalog_.entries.contains(row.oid(1))) children_[row.oid(0)][row.oid(1)] = row.text(2);
    }
    for (const auto& [oid, entry] : catalog_.entries) add_ancestor(oid, oid);
  }

  void add_ancestor(Oid ancestor, Oid table) {
    if (table != ancestor && !catalog_.entries.at(table).ancestors.insert(ancestor).second) return;
    for (const Oid partition : partitions_[table]) add_ancestor(ancestor, partition);
    for (const auto& [child, link] : children_[table]) add_ancestor(ancestor, child);
  }

  void watch(Oid oid) {
    if (!catalog_.watched.insert(oid).second) return;
    for (const Oid partition : partitions_[oid]) watch(partition);
    for (const auto& [child, link] : children_[oid]) {
      watched_children_.insert(child);
      watch(child);
    }
  }

  [[nodiscard]] bool may_have_keys_in_partitions(Oid table) {
    return catalog_.tables.contains(table) && catalog_.entries.at(table).partitioned &&
           std::ranges::none_of(facts_[table].indexes, &UniqueIndex::primary);
  }

  // Such a key has made its columns NOT NULL in its own partition alone.
  void settle_partitions(SourceTable& table) {
    if (table.leaves.empty() || !may_have_keys_in_partitions(table.entry.oid)) return;
    for (SourceColumn& column : table.columns) {
      const auto never_null = [&](const Leaf& leaf) {
        return facts_[leaf.oid].columns[column.name].not_null;
      };
      const auto in_a_key = [&](const Leaf& leaf) {
        return std::ranges::any_of(leaf.indexes, [&](const UniqueIndex& index) {
          return std::ranges::count(index.columns, column.name) != 0;
        });
      };
      column.not_null = column.not_null || (std::ranges::all_of(table.leaves, never_null) &&
                                            std::ranges::any_of(table.leaves, in_a_key));
    }
  }

  void read_child_columns() {
    for (const auto& [oid, entry] : catalog_.entries) {
      const auto needs_them = [&](Oid above) { return may_have_keys_in_partitions(above); };
      if (std::ranges::any_of(entry.ancestors, needs_them)) watched_children_.insert(oid);
    }
    if (watched_children_.empty()) return;
    for (const Row& row : connection_.query(kChildColumns, {number_array(watched_children_)})) {
      facts_[row.oid(0)].columns[row.text(1)] = {static_cast<ColumnId>(row.integer(2)),
                                                 row.letter(3), row.flag(4)};
    }
    const auto is_timescale = [](const auto& entry) {
      return entry.second.name == TableName{"_timescaledb_catalog", "chunk"};
    };
    if (std::ranges::none_of(catalog_.entries, is_timescale)) return;
    for (const Row& row : connection_.query(
             "SELECT chunk_schema, chunk_name FROM timescaledb_information.chunks WHERE "
             "is_compressed")) {
      compressed_.insert({row.text(0), row.text(1)});
    }
  }

  void add_children(SourceTable& table) {
    table.inherited = !children_[table.entry.oid].empty();
    if (!table.inherited) return;
    // A child of two parents is reached twice, and its rows are shown once.
    std::set<Oid> seen;
    for (std::size_t at = 0; at < table.leaves.size(); ++at) {
      for (const auto& [child, link] : children_[table.leaves[at].oid]) {
        if (!seen.insert(child).second) continue;
        add_leaves(table, child, table.leaves[at].link + "/" + link);
        compare_columns(table, table.leaves.back());
      }
    }
  }

  // A column of the table can be NULL if it can in any child, and is published if it is in all.
  void compare_columns(SourceTable& table, Leaf& child) {
    std::map<std::string, ChildColumn> columns = facts_[child.oid].columns;
    child.has_virtual_column = std::ranges::any_of(
        columns, [](const auto& column) { return column.second.generated == 'v'; });
    for (SourceColumn& column : table.columns) {
      const ChildColumn own = columns[column.name];
      columns.erase(column.name);
      column.not_null = column.not_null && own.not_null;
      column.in_every_list = column.in_every_list && memberships_.at(child.oid).lists(own.id);
      child.generates_otherwise =
          child.generates_otherwise || (own.generated != '\0') != column.generated;
    }
    for (const auto& [name, column] : columns) child.own_columns.insert(name);
  }

  void read_relations() {
    const std::string watched = number_array(catalog_.watched);
    for (const Row& row : connection_.query(fmt::format(kRelations, kHidesRows), {watched})) {
      RelationFacts& facts = facts_[row.oid(0)];
      facts.file = row.oid(1);
      facts.identity = row.letter(2);
      facts.attached_by = static_cast<Xid>(row.integer(3));
      facts.readable = row.flag(8) && !row.flag(5);
      const auto table = catalog_.tables.find(row.oid(0));
      if (table == catalog_.tables.end()) continue;
      table->second.readable = row.flag(4);
      table->second.hides_rows = row.flag(5);
      table->second.last_column = static_cast<ColumnId>(row.integer(6));
      table->second.column_stamp = row.text(7);
    }
    for (const Row& row : connection_.query(kBackfills, {watched})) {
      facts_[row.oid(0)].backfills[row.text(1)] = row.cell(2, Charset::Use::kValue).value_or("");
    }
  }

  void read_partition_bounds() {
    const auto partitioned = [](const auto& table) { return table.second.entry.partitioned; };
    if (std::ranges::none_of(catalog_.tables, partitioned)) return;
    for (const Row& row : connection_.query(kPartitionBounds, {number_array(catalog_.watched)})) {
      RelationFacts& facts = facts_[row.oid(0)];
      facts.bound = row.text(1);
      facts.bound_column = row.text(2);
      facts.made_as_partition = row.flag(3);
    }
    for (const Row& row : connection_.query(kPartitionColumns, {number_array(catalog_.watched)})) {
      facts_[row.oid(0)].partition_columns.insert(row.text(1));
    }
  }

  // By the bounds of the leaf, and of the partitions between it and the table.
  void locate_keys(const SourceTable& table, Leaf& leaf) {
    leaf.keys.exact = true;
    for (Oid oid = leaf.oid; oid != table.entry.oid; oid = catalog_.entries.at(oid).parent) {
      const RelationFacts& facts = facts_[oid];
      const auto column = std::ranges::find(table.columns, facts.bound_column, &SourceColumn::name);
      add_partition_bound(facts.bound, column == table.columns.end() ? ColumnId{0} : column->id,
                          leaf.keys);
      leaf.is_default = leaf.is_default || facts.bound == "DEFAULT";
    }
    if (facts_[leaf.oid].made_as_partition) leaf.attached_by = 0;
  }

  void read_indexes() {
    for (const Row& row : connection_.query(kIndexes, {number_array(catalog_.watched)})) {
      RelationFacts& facts = facts_[row.oid(0)];
      if (facts.indexes.empty() || facts.indexes.back().name != row.text(1)) {
        const bool identity =
            (facts.identity == 'd' && row.flag(2)) || (facts.identity == 'i' && row.flag(3));
        facts.indexes.push_back({row.text(1), row.oid(5), {}, row.flag(2), identity});
      }
      facts.indexes.back().columns.push_back(row.text(4));
    }
  }

  void read_columns(const std::set<Oid>& chosen) {
    for (const Row& row : connection_.query(kColumns, {number_array(chosen)})) {
      SourceColumn& column = catalog_.tables.at(row.oid(0)).columns.emplace_back();
      column.id = static_cast<ColumnId>(row.integer(1));
      column.name = row.text(2);
      column.type_oid = row.oid(3);
      column.type_modifier = static_cast<std::int32_t>(row.integer(4));
      column.type.name = row.text(5);
      column.not_null = row.flag(6);
      column.generated = row.letter(7) != '\0';
      column.virtual_generated = row.letter(7) == 'v';
      column.readable = row.flag(8);
    }
    catalog_.watched.merge(describe_types(connection_, catalog_.tables));
  }

  void add_leaves(SourceTable& table, Oid oid, const std::string& link) {
    const TableEntry& entry = catalog_.entries.at(oid);
    for (const Oid partition : partitions_[oid]) {
      add_leaves(table, partition, fmt::format("{}/{}", link, facts_[partition].attached_by));
    }
    const RelationFacts& facts = facts_[oid];
    table.partition_columns.insert(facts.partition_columns.begin(), facts.partition_columns.end());
    if (entry.partitioned) return;
    Leaf leaf{oid, entry.name, facts.file, link, facts.attached_by, entry.unlogged};
    leaf.full_identity = facts.identity == 'f';
    for (const UniqueIndex& index : facts.indexes) {
      if (index.identity) leaf.identity = index.columns;
    }
    if (table.entry.partitioned) locate_keys(table, leaf);
    leaf.indexes = facts.indexes;
    leaf.has_virtual_column = std::ranges::any_of(table.columns, &SourceColumn::virtual_generated);
    leaf.readable = facts.readable;
    leaf.opaque = entry.opaque || compressed_.contains(leaf.name);
    leaf.membership = memberships_.at(oid).stamp;
    leaf.has_row_filter = memberships_.at(oid).row_filter;
    table.leaves.push_back(std::move(leaf));
  }

  void settle_backfills(SourceTable& table) {
    for (SourceColumn& column : table.columns) {
      std::set<std::optional<std::string>> values;
      for (const Leaf& leaf : table.leaves) {
        const auto& backfills = facts_[leaf.oid].backfills;
        const auto found = backfills.find(column.name);
        values.insert(found == backfills.end() ? std::nullopt : std::optional(found->second));
      }
      column.backfill_certain = values.size() <= 1;
      if (values.size() == 1) column.backfill = *values.begin();
    }
  }

  void settle_membership(SourceTable& table) {
    const Membership& own = memberships_.at(table.entry.oid);
    bool under_covered_parent = false;
    table.membership = own.stamp;
    for (Oid oid = table.entry.parent; oid != 0; oid = catalog_.entries.at(oid).parent) {
      under_covered_parent = under_covered_parent || catalog_.entries.at(oid).covered;
      table.membership += " " + memberships_.at(oid).stamp;
    }
    table.published =
        catalog_.publication.via_root
            ? table.entry.covered && !under_covered_parent
            : !table.entry.partitioned && (table.entry.covered || under_covered_parent);
    table.has_row_filter = own.row_filter;
    table.has_column_list = !own.column_list.empty();
    for (SourceColumn& column : table.columns) column.in_column_list = own.lists(column.id);
  }

  Connection& connection_;
  Catalog catalog_;
  bool all_tables_ = false;

  std::map<Oid, Membership> memberships_;
  std::map<Oid, std::vector<Oid>> partitions_;
  // For each table, its inheritance children and the version of the catalog row that says so.
  std::map<Oid, std::map<Oid, std::string>> children_;
  std::set<Oid> watched_children_;
  std::set<TableName> compressed_;
  std::map<Oid, RelationFacts> facts_;
};

}  // namespace

Catalog read_catalog(Connection& connection, const PublicationNames& publications,
                     const std::optional<PublicationVersion>& known,
                     const std::function<std::set<Oid>(const Catalog&)>& choose) {
  return CatalogReader(connection).read(publications, known, choose);
}

Publication find_publication(Connection& connection, const std::string& name) {
  const Result result = connection.query(kPublication, {name});
  return result.empty() ? Publication{} : publication_in(result.front());
}

}  // namespace walferry::postgres
