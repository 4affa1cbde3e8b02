#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "clickhouse/types.h"
#include "model/schema.h"

// The table that a spec calls for. No I/O.
namespace walferry::clickhouse {

// A column's comment starts with this if walferry made it; the others are the user's.
constexpr std::string_view kOurColumn = "walferry";

struct StoredColumn {
  std::string name;
  std::string type;
  std::string fill;  // As in "DEFAULT now()", or empty.
  std::string comment;

  // For CREATE TABLE and ADD COLUMN.
  [[nodiscard]] std::string definition() const;
};
using StoredColumns = std::vector<StoredColumn>;

[[nodiscard]] const StoredColumn* find_column(const StoredColumns& columns, std::string_view name);

struct Design {
  std::vector<StoredType> types;  // Of the spec's columns.
  StoredColumns columns;          // Those and walferry's own.
  std::vector<std::string> order;
  std::string partition_by;
  bool nullable_order = false;
  // Tables with the same layout agree on which rows replace which.
  std::string layout;
};

// Throws kConfig for a type override or a column name that cannot work.
[[nodiscard]] Design design_table(const TableSpec& spec, const Features& features);

[[nodiscard]] std::vector<std::string> key_names(const TableSpec& spec);
// The columns of ORDER BY.
[[nodiscard]] std::vector<std::string> order_names(const TableSpec& spec);
// The expression that picks a row's shard. It depends on the key alone.
[[nodiscard]] std::string shard_expression(const std::vector<std::string>& key);
// What a key column's type becomes where sources share it: ClickHouse cannot widen it later.
[[nodiscard]] StoredType roomy(StoredType type);

// Whether a column of type `actual` serves for one that should be `wanted`.
[[nodiscard]] bool serves(std::string_view actual, std::string_view wanted);
// Why these columns are not the design's; empty if they are. The user's own additions may stay.
[[nodiscard]] std::string describe_misfit(const StoredColumns& actual, const Design& design);

// "DEFAULT ..." for the column's backfill, or empty for NULL. None if that cannot be exact.
[[nodiscard]] std::optional<std::string> backfill_clause(const Column& column,
                                                         const StoredType& type,
                                                         const Features& features);

[[nodiscard]] std::vector<std::string> describe_risks(const TableSpec& spec, const Design& design,
                                                      const Features& features);

}  // namespace walferry::clickhouse
