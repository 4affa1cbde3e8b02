#include "postgres/table/table_access.h"

#include <fmt/format.h>

#include "postgres/catalog/server.h"
#include "postgres/client/sql.h"

namespace walferry::postgres {
namespace {

// PostgreSQL's numbers for these system columns.
constexpr ColumnId kCtid = -1;
constexpr ColumnId kTableOid = -6;

// Changes with the names and the policies of tables $1 and $2, and with their columns.
constexpr const char* kNamesStamp = R"(
  SELECT string_agg(concat_ws(' ', c.xmin, n.xmin,
    (SELECT sum(xmin::text::int8) FROM pg_attribute WHERE attrelid = c.oid),
    (SELECT sum(xmin::text::int8) FROM pg_policy WHERE polrelid = c.oid)), ',' ORDER BY c.oid)
  FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
  WHERE c.oid IN ($1::oid, $2::oid))";

// The table's row comes first. A leaf is read directly only with the right to all of it.
constexpr const char* kTableAndLeaf = R"(
  SELECT ({}), n.nspname, c.relname, c.relkind, c.relhassubclass, c.relispartition, {},
    has_table_privilege(c.oid, 'SELECT') AND has_schema_privilege(n.oid, 'USAGE'),
    c.relkind = 'p' OR c.relam IN (SELECT oid FROM pg_am WHERE amhandler::text = 'heap_tableam_handler')
  FROM unnest(ARRAY[$1::oid, $2::oid]) WITH ORDINALITY asked(oid, place)
    JOIN pg_class c USING (oid) JOIN pg_namespace n ON n.oid = c.relnamespace
WHERE c.oid = $1 OR NOT EXISTS (SELECT FROM pg_partitioned_table WHERE partrelid = $1)
  OR $1 IN (SELECT relid::oid FROM pg_partition_ancestors(c.oid))
ORDER BY place)";

// An extension's type has its index's equality outside pg_catalog, and any other would not use the
// index. A domain over an enum has no equality at all until it is cast to the enum.
constexpr const char* kPresentColumns = R"(
  SELECT a.attnum, a.attname,
    CASE WHEN a.attnum = ANY($2::int2[]) THEN (
      WITH RECURSIVE layers(oid) AS (
        SELECT a.atttypid
        UNION ALL SELECT typbasetype FROM layers JOIN pg_type USING (oid) WHERE typtype = 'd')
      SELECT format_type(oid, -1) FROM layers JOIN pg_type USING (oid) WHERE typtype <> 'd') END,
    CASE WHEN a.attnum = ANY($2::int2[]) THEN coalesce((
      SELECT o.oprnamespace::regnamespace::text
      FROM pg_index i CROSS JOIN generate_series(0, i.indnkeyatts - 1) place
        JOIN pg_opclass c ON c.oid = i.indclass[place]
        JOIN pg_amop m ON m.amopfamily = c.opcfamily AND m.amoplefttype = c.opcintype
          AND m.amoprighttype = c.opcintype
        JOIN pg_operator o ON o.oid = m.amopopr AND o.oprname = '='
      WHERE i.indrelid = a.attrelid AND i.indisunique AND i.indkey[place] = a.attnum
      LIMIT 1), 'pg_catalog') END,
  format_type(a.atttypid, -1) || coalesce(' COLLATE ' || nullif(a.attcollation, 0)::regcollation, '')
FROM pg_attribute a WHERE a.attrelid = $1 AND NOT a.attisdropped
    AND (a.attnum > 0 OR has_column_privilege(a.attrelid, a.attnum, 'SELECT')))";

// Planning the rarely used parts of kPresentColumns takes longer than reading a small range.
constexpr const char* kColumnNames = R"(
  SELECT attnum, attname, NULL, NULL, NULL FROM pg_attribute
WHERE attrelid = $1 AND NOT attisdropped
    AND (attnum > 0 OR has_column_privilege(attrelid, attnum, 'SELECT')))";

// A row of kTableAndLeaf.
struct FoundTable {
  const Row& row;
  TableName name{row.text(1), row.text(2)};
  bool partitioned = row.letter(3) == 'p';
  bool has_children = row.flag(4);
  bool is_partition = row.flag(5);
  bool hides_rows = row.flag(6);
  bool readable = row.flag(7);
  bool is_heap = row.flag(8);
};

Connection::Parameters table_and_leaf(const RowSource& source) {
  return {std::to_string(source.table),
          std::to_string(source.leaf == 0 ? source.table : source.leaf)};
}

// The stream filters an inheritance child by its own entry in the publication, if it has one.
std::string row_filter(Connection& connection, const RowSource& source, bool leaf_has_its_own) {
  if (source.filtered_by == 0) return "true";
  const Result result = connection.query(
      "SELECT coalesce(pg_get_expr(prqual, prrelid), 'true') FROM pg_publication_rel "
      "WHERE prpubid = $1 AND prrelid IN ($2, $3) ORDER BY prrelid = $2 LIMIT 1",
      {std::to_string(source.filtered_by), std::to_string(source.table),
       std::to_string(leaf_has_its_own ? source.leaf : 0)});
  if (result.empty()) fail(Fault::kRejected, "the table has left its publication");
  return result.front().text(0);
}

// Picks a leaf's rows out of its table's. The bounds keep the planner from locking the other
// partitions, and need no right to a system column.
std::string leaf_condition(Connection& connection, Oid oid, const FoundTable& leaf,
                           bool has_table_oid) {
  std::string condition = has_table_oid ? fmt::format(" AND tableoid = {}", oid) : "";
  if (leaf.is_partition) {
    const Result bounds = connection.query(
        "SELECT coalesce(pg_get_partition_constraintdef($1), 'true')", {std::to_string(oid)});
    condition += fmt::format(" AND ({})", bounds.front().text(0));
  } else if (!has_table_oid) {
    fail(Fault::kRejected,
         "the role cannot tell the rows of {} from those of the other children; grant it SELECT "
         "(tableoid) on the parent",
         leaf.name.text());
  }
  return condition;
}

}  // namespace

std::optional<TableAccess> TableAccess::find(Connection& connection, const RowSource& source,
                                             std::span<const ColumnId> key) {
  const Result relations =
      connection.query(fmt::format(kTableAndLeaf, kNamesStamp, kHidesRows), table_and_leaf(source));
  if (std::ranges::distance(relations) != 2) return std::nullopt;
  const FoundTable table{relations.front()};
  const FoundTable leaf{*std::next(relations.begin())};
  if (table.hides_rows) throw Error(Fault::kRejected, kHiddenRowsProblem);

  TableAccess access;
  access.source_ = source;
  access.stamp_ = relations.front().text(0);
  const std::string oid = std::to_string(source.table);
  for (const Row& row : key.empty() ? connection.query(kColumnNames, {oid})
                                    : connection.query(kPresentColumns, {oid, number_array(key)})) {
    access.columns_[static_cast<ColumnId>(row.integer(0))] = {
        quote_name(row.text(1)), row.text(2), fmt::format("OPERATOR({}.=)", row.text(3)),
        row.text(4)};
  }

  // A role may be allowed to read a table and not its partitions or children.
  const bool whole = source.leaf == 0;
  const bool own_rows = source.leaf == source.table;
  const bool direct = whole || own_rows || (leaf.readable && !leaf.hides_rows);
  const FoundTable& read = direct ? leaf : table;
  // ONLY would also keep an extension from adding the rows that it has compressed.
  const bool only = direct && !whole && leaf.has_children;
  const std::string from = (only ? "ONLY " : "") + quote_name(read.name);
  access.lock = lock_first(from);
  access.from_where = fmt::format("FROM {} WHERE ({})", from,
                                  row_filter(connection, source, !whole && !leaf.is_partition));
  if (!direct) {
    access.from_where +=
        leaf_condition(connection, source.leaf, leaf, access.column(kTableOid) != nullptr);
  }
  access.has_pages = leaf.is_heap && (read.readable || access.column(kCtid) != nullptr);
  access.partitioned = read.partitioned;
  return access;
}

bool TableAccess::is_current(Connection& connection) const {
  return connection.query(kNamesStamp, table_and_leaf(source_)).front().text(0) == stamp_;
}

TableAccess::AfterRead TableAccess::after_read(Connection& connection) const {
  const Result result = connection.query(
      fmt::format("SELECT ({}), pg_relation_filenode($2::oid), {}, {}", kNamesStamp,
                  log_end_sql(connection), log_durable_sql(connection)),
      table_and_leaf(source_));
  const Row& row = result.front();
  return {row.text(0) == stamp_, row.oid(1), row.lsn(2), row.lsn(3)};
}

}  // namespace walferry::postgres
