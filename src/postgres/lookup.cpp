#include "postgres/lookup.h"

#include <algorithm>
#include <map>
#include <string>

#include "base/error.h"
#include "postgres/sql.h"

namespace walferry::postgres {
namespace {

// The last column is the schema of the key index's own equality, which an extension's type has
// outside pg_catalog. Any other operator would not use the index.
constexpr const char* kPresentColumns = R"(
  SELECT a.attrelid::regclass, a.attnum, a.attname, format_type(a.atttypid, a.atttypmod),
    coalesce((SELECT o.oprnamespace::regnamespace::text
      FROM pg_index i CROSS JOIN generate_series(0, i.indnkeyatts - 1) place
      JOIN pg_opclass c ON c.oid = i.indclass[place]
      JOIN pg_amop m ON m.amopfamily = c.opcfamily AND m.amoplefttype = c.opcintype
        AND m.amoprighttype = c.opcintype
      JOIN pg_operator o ON o.oid = m.amopopr AND o.oprname = '='
      WHERE i.indrelid = a.attrelid AND i.indisunique AND i.indkey[place] = a.attnum
      LIMIT 1), 'pg_catalog')
  FROM pg_attribute a WHERE a.attrelid = $1 AND NOT a.attisdropped)";

struct PresentColumn {
  std::string name;
  std::string type;
  std::string operator_schema;
};

std::string lookup_sql(const LookupRequest& request, const std::string& table,
                       const std::map<ColumnId, PresentColumn>& present) {
  std::string values;
  for (const ColumnId id : request.columns) {
    const auto column = present.find(id);
    values += column == present.end() ? ", NULL" : ", t." + column->second.name;
  }
  std::string arrays;
  std::string names;
  std::string matches;
  for (std::size_t part = 1; part <= request.key.size(); ++part) {
    const auto column = present.find(request.key[part - 1]);
    if (column == present.end()) fail(Fault::kRejected, "a key column has been dropped");
    arrays += fmt::format("{}${}::text[]", part == 1 ? "" : ", ", part);
    names += fmt::format("k{}, ", part);
    matches += fmt::format(" AND t.{} OPERATOR({}.=) k.k{}::{}", column->second.name,
                           column->second.operator_schema, part, column->second.type);
  }
  // LIMIT keeps the planner to one index probe per key, and so to the keys' order.
  return fmt::format(
      "SELECT k.place, t.* FROM unnest({}) WITH ORDINALITY k({}place), "
      "LATERAL (SELECT true{} FROM {}{} t WHERE ({}){} LIMIT 1) t ORDER BY k.place",
      arrays, names, values, request.partitioned ? "" : "ONLY ", table, request.filter, matches);
}

}  // namespace

void look_up(Connection& connection, const LookupRequest& request, const RowBatch& keys,
             const std::function<bool(std::size_t, std::span<const Cell>)>& found) {
  std::string table;
  std::map<ColumnId, PresentColumn> present;
  for (const Row& row : connection.query(kPresentColumns, {std::to_string(request.table)})) {
    table = row.text(0);
    present[static_cast<ColumnId>(row.integer(1))] = {quote_name(row.text(2)), row.text(3),
                                                      row.text(4)};
  }
  if (present.empty()) return;

  Connection::Parameters parameters;
  for (std::size_t part = 0; part < keys.width(); ++part) {
    ArrayText array;
    for (std::size_t row = 0; row < keys.rows(); ++row)
      array.add(keys.cell(row, part).value_or(""));
    parameters.push_back(array.text());
  }
  std::vector<Cell> values(request.columns.size());
  connection.query_rows(lookup_sql(request, table, present), parameters, [&](const Row& row) {
    for (std::size_t column = 0; column < values.size(); ++column) {
      const bool key = std::ranges::count(request.key, request.columns[column]) != 0;
      values[column] =
          row.cell(static_cast<int>(column) + 2, key ? Charset::Use::kKey : Charset::Use::kValue);
    }
    return found(static_cast<std::size_t>(row.integer(0) - 1), values);
  });
}

}  // namespace walferry::postgres
