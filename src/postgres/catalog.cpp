#include "postgres/catalog.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "postgres/server.h"
#include "postgres/sql.h"
#include "postgres/types.h"

namespace walferry::postgres {
namespace {

constexpr const char* kPublication = R"(
  SELECT oid, pg_has_role(pubowner, 'USAGE'), pubinsert AND pubupdate AND pubdelete, pubtruncate,
    pubviaroot, to_jsonb(p)->>'pubgencols' = 's', puballtables, xmin
  FROM pg_publication p WHERE pubname = $1)";

// The gaps are for what PostgreSQL 15 added: publishing by schema, row filters and column lists.
constexpr const char* kEntries = R"(
  SELECT c.oid, n.nspname, c.relname,
    (SELECT inhparent FROM pg_inherits WHERE inhrelid = c.oid AND c.relispartition),
    c.relkind = 'p', c.relpersistence = 'u' OR c.relkind = 'f',
    c.oid IN (SELECT objid FROM pg_depend WHERE classid = 'pg_class'::regclass AND deptype = 'e'),
    pg_has_role(c.relowner, 'USAGE'), r.oid, {}
  FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
  LEFT JOIN pg_publication_rel r ON r.prrelid = c.oid AND r.prpubid = $1
  WHERE (c.relkind IN ('r', 'p') OR c.relkind = 'f' AND c.relispartition)
    AND c.relpersistence <> 't' AND n.nspname NOT IN ('pg_catalog', 'information_schema'))";
constexpr const char* kEntriesSince15 = R"(
    (SELECT oid FROM pg_publication_namespace WHERE pnpubid = $1 AND pnnspid = n.oid),
    r.prqual IS NOT NULL, ' ' || r.prattrs::text || ' ')";

constexpr const char* kRelations = R"(
  SELECT c.oid, c.relfilenode, c.relreplident,
    (SELECT xmin FROM pg_inherits WHERE inhrelid = c.oid AND c.relispartition),
    has_any_column_privilege(c.oid, 'SELECT') AND has_schema_privilege(c.relnamespace, 'USAGE'),
    row_security_active(c.oid), c.relnatts,
    (SELECT sum(xmin::text::int8) FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0)
  FROM pg_class c WHERE c.oid = ANY($1::oid[]))";

constexpr const char* kColumns = R"(
  SELECT attrelid, attnum, attname, atttypid, atttypmod, format_type(atttypid, atttypmod),
    attnotnull AND NOT EXISTS (SELECT FROM pg_constraint WHERE conrelid = attrelid
      AND contype = 'n' AND NOT convalidated AND conkey[1] = attnum),
    attgenerated
  FROM pg_attribute WHERE attrelid = ANY($1::oid[]) AND attnum > 0 AND NOT attisdropped
  ORDER BY attrelid, attnum)";

constexpr const char* kBackfills = R"(
  SELECT attrelid, attname, array_to_string(attmissingval, '')
  FROM pg_attribute WHERE attrelid = ANY($1::oid[]) AND atthasmissing AND NOT attisdropped)";

constexpr const char* kIndexes = R"(
  SELECT i.indrelid, c.relname, i.indisprimary, i.indisreplident, i.indimmediate, a.attname,
    coalesce((SELECT oid FROM pg_constraint WHERE conrelid = i.indrelid
      AND conindid = i.indexrelid AND contype IN ('p', 'u')), i.indexrelid)
  FROM pg_index i JOIN pg_class c ON c.oid = i.indexrelid
  CROSS JOIN generate_series(0, i.indnkeyatts - 1) place
  JOIN pg_attribute a ON a.attrelid = i.indrelid AND a.attnum = i.indkey[place]
  WHERE i.indrelid = ANY($1::oid[]) AND i.indisunique AND i.indisvalid
    AND i.indpred IS NULL AND i.indexprs IS NULL
  ORDER BY i.indrelid, c.relname, place)";

// How the publication holds one table.
struct Membership {
  std::string stamp;
  bool row_filter = false;
  std::string column_list;  // Column numbers with a space on either side, or empty.
};

// What is read for chosen tables and for their partitions alike.
struct RelationFacts {
  Oid file = 0;
  char identity = 'd';
  Xid attached_by = 0;
  std::vector<UniqueIndex> indexes;
  bool deferrable_primary_key = false;
  std::map<std::string, std::string> backfills;
};

Publication publication_in(const Row& row) {
  return {row.oid(0), row.flag(1), row.flag(2), row.flag(3), row.flag(4), row.flag(5)};
}

// A label can be decoded in one way as a value and in another as a key, and the stream may bring
// either. The key's spelling then goes beside the value's, under the complement of its oid.
void respell_labels(const Charset& charset, SourceColumn& column) {
  column.inner_types = charset.as_value(column.inner_types);
  for (const auto& [oid, as_key] : std::exchange(column.labels, {})) {
    column.labels[oid] = charset.as_value(as_key);
    if (column.labels[oid] != as_key) column.labels[~oid] = as_key;
  }
}

class CatalogReader {
 public:
  explicit CatalogReader(Connection& connection) : connection_(connection) {
    catalog_.server_version = connection.server_version();
  }

  Catalog read(const std::string& publication,
               const std::function<std::set<Oid>(const Catalog&)>& choose) {
    Transaction transaction(connection_, "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY");
    read_publication(publication);
    read_entries();
    const std::set<Oid> chosen = choose(catalog_);
    for (const Oid oid : chosen) {
      catalog_.tables[oid].entry = catalog_.entries.at(oid);
      watch(oid);
    }
    read_relations();
    read_indexes();
    read_columns(chosen);
    for (auto& [oid, table] : catalog_.tables) {
      table.indexes = facts_[oid].indexes;
      table.deferrable_primary_key = facts_[oid].deferrable_primary_key;
      add_leaves(table, oid, "");
      settle_backfills(table);
      settle_membership(table);
    }
    catalog_.stamp = catalog_stamp(connection_, catalog_);
    catalog_.position = log_end(connection_);
    transaction.commit();
    return std::move(catalog_);
  }

 private:
  void read_publication(const std::string& name) {
    for (const Row& row : connection_.query(kPublication, {name})) {
      catalog_.publication = publication_in(row);
      all_tables_ = row.flag(6);
      publication_stamp_ = row.text(7);
    }
  }

  void read_entries() {
    const std::string sql = fmt::format(
        kEntries, catalog_.server_version >= 150000 ? kEntriesSince15 : "NULL, false, NULL");
    for (const Row& row : connection_.query(sql, {std::to_string(catalog_.publication.oid)})) {
      const bool listed = row.cell(8).has_value();
      const bool wholesale = all_tables_ || row.cell(9).has_value();
      const TableEntry entry{row.oid(0),         {row.text(1), row.text(2)},
                             row.oid(3),         row.flag(4),
                             row.flag(5),        row.flag(6),
                             row.flag(7),        listed,
                             listed || wholesale};
      catalog_.entries[entry.oid] = entry;
      if (entry.parent != 0) partitions_[entry.parent].push_back(entry.oid);
      // A schema that is published as a whole overrides its tables' row filters.
      memberships_[entry.oid] = {
          fmt::format("{}/{}/{}", publication_stamp_, row.text(8), row.text(9)),
          row.flag(10) && !wholesale, row.text(11)};
    }
  }

  void watch(Oid oid) {
    catalog_.watched.insert(oid);
    for (const Oid partition : partitions_[oid]) watch(partition);
  }

  void read_relations() {
    const std::string watched = number_array(catalog_.watched);
    for (const Row& row : connection_.query(kRelations, {watched})) {
      RelationFacts& facts = facts_[row.oid(0)];
      facts.file = row.oid(1);
      facts.identity = row.letter(2);
      facts.attached_by = static_cast<Xid>(row.integer(3));
      const auto table = catalog_.tables.find(row.oid(0));
      if (table == catalog_.tables.end()) continue;
      table->second.readable = row.flag(4);
      table->second.row_security = row.flag(5);
      table->second.last_column = static_cast<ColumnId>(row.integer(6));
      table->second.column_stamp = row.text(7);
    }
    for (const Row& row : connection_.query(kBackfills, {watched})) {
      facts_[row.oid(0)].backfills[row.text(1)] = row.cell(2, Charset::Use::kValue).value_or("");
    }
  }

  void read_indexes() {
    for (const Row& row : connection_.query(kIndexes, {number_array(catalog_.watched)})) {
      RelationFacts& facts = facts_[row.oid(0)];
      if (!row.flag(4)) {
        facts.deferrable_primary_key = facts.deferrable_primary_key || row.flag(2);
        continue;
      }
      if (facts.indexes.empty() || facts.indexes.back().name != row.text(1)) {
        const bool identity =
            (facts.identity == 'd' && row.flag(2)) || (facts.identity == 'i' && row.flag(3));
        facts.indexes.push_back({row.text(1), row.oid(6), {}, row.flag(2), identity});
      }
      facts.indexes.back().columns.push_back(row.text(5));
    }
  }

  void read_columns(const std::set<Oid>& chosen) {
    std::set<Oid> used_types;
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
      used_types.insert(column.type_oid);
    }
    const TypeCatalog types(connection_, used_types);
    for (auto& [oid, table] : catalog_.tables) {
      for (SourceColumn& column : table.columns) {
        types.describe(column);
        if (const Charset* charset = connection_.charset()) respell_labels(*charset, column);
      }
    }
    catalog_.watched.merge(types.composites());
  }

  void add_leaves(SourceTable& table, Oid oid, const std::string& link) {
    const TableEntry& entry = catalog_.entries.at(oid);
    for (const Oid partition : partitions_[oid]) {
      add_leaves(table, partition, fmt::format("{}/{}", link, facts_[partition].attached_by));
    }
    if (entry.partitioned) return;
    const RelationFacts& facts = facts_[oid];
    Leaf leaf{
        oid, entry.name, facts.file, link, facts.attached_by, entry.unlogged, facts.identity == 'f',
        {}};
    for (const UniqueIndex& index : facts.indexes) {
      if (index.identity) leaf.identity = index.columns;
    }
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
    if (!table.has_column_list) return;
    for (SourceColumn& column : table.columns) {
      column.in_column_list =
          own.column_list.find(fmt::format(" {} ", column.id)) != std::string::npos;
    }
  }

  Connection& connection_;
  Catalog catalog_;
  bool all_tables_ = false;
  std::string publication_stamp_;
  std::map<Oid, Membership> memberships_;
  std::map<Oid, std::vector<Oid>> partitions_;
  std::map<Oid, RelationFacts> facts_;
};

}  // namespace

Catalog read_catalog(Connection& connection, const std::string& publication,
                     const std::function<std::set<Oid>(const Catalog&)>& choose) {
  return CatalogReader(connection).read(publication, choose);
}

Publication find_publication(Connection& connection, const std::string& name) {
  const Result result = connection.query(kPublication, {name});
  return result.empty() ? Publication{} : publication_in(result.front());
}

std::string catalog_stamp(Connection& connection, const Catalog& catalog) {
  // DDL adds, removes or replaces a row in one of these, which changes the sum of their xmins.
  std::vector<std::string> parts = {
      "pg_class WHERE relkind IN ('r', 'p', 'f') AND relpersistence <> 't'",
      "pg_attribute WHERE attrelid = ANY($1::oid[]) AND attnum > 0",
      "pg_index WHERE indrelid = ANY($1::oid[])",
      "pg_constraint WHERE conrelid = ANY($1::oid[])",
      "pg_inherits",
      "pg_enum",
      "pg_namespace",
      "pg_auth_members",
      "pg_publication",
      "pg_publication_rel"};
  if (catalog.server_version >= 150000) parts.emplace_back("pg_publication_namespace");
  std::string sql =
      "SELECT concat_ws(' ', (SELECT rolbypassrls OR rolsuper FROM pg_roles WHERE rolname = "
      "current_user)";
  for (const std::string& part : parts) {
    sql += fmt::format(", (SELECT concat(count(*), ':', sum(xmin::text::int8)) FROM {})", part);
  }
  return connection.query(sql + ")", {number_array(catalog.watched)}).front().text(0);
}

}  // namespace walferry::postgres
