#pragma once

#include <algorithm>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "clickhouse/client/sql.h"
#include "clickhouse/encoding/codec.h"
#include "clickhouse/encoding/exact_entries.h"
#include "model/schema.h"
#include "model/version.h"

// The table that a spec calls for. No I/O.
namespace walferry::clickhouse {

// The names that walferry adds to the user's.
constexpr std::string_view kVersion = "_version";
constexpr std::string_view kIsDeleted = "_is_deleted";
constexpr std::string_view kSyncedAt = "_synced_at";
constexpr std::string_view kRecordSource = "record_source";

[[nodiscard]] inline TableName current_view(const TableName& table) {
  return {table.space, table.table + "_current"};
}

[[nodiscard]] inline TableName overlay_name(const TableName& table) {
  return {table.space, "_walferry_fresh_" + fingerprint(table.table)};
}

// A column's comment starts with this if walferry made it; the others are the user's.
constexpr std::string_view kOurColumn = "walferry";
// In a hashed column's, its number is followed by this and the fingerprint of the secret.
constexpr std::string_view kHashedBy = " hashed by ";
constexpr std::string_view kOldName = "walferry old name";

struct StoredColumn {
  std::string name;
  std::string type;
  std::string fill;  // As in "DEFAULT now()", or empty.
  std::string comment;

  // For CREATE TABLE and ADD COLUMN.
  [[nodiscard]] std::string definition() const;
  // For a view's list of columns.
  [[nodiscard]] std::string view_definition() const;
  // Whether it only stands for a column that had this name, until the view has the new one.
  [[nodiscard]] bool is_old_name() const { return comment == kOldName; }
  // As Column::hashed, going by its comment. In a unified table that does not say.
  [[nodiscard]] std::string_view hashed() const {
    const std::size_t at = comment.find(kHashedBy);
    return at == std::string::npos ? "" : std::string_view(comment).substr(at + kHashedBy.size());
  }
  // A table without native types may have a source's column of that name.
  [[nodiscard]] bool is_exact() const { return name == kExactColumn && type == kExactType; }
  // Whether the user has added it, for the server to compute.
  [[nodiscard]] bool is_materialized() const {
    return fill.starts_with("MATERIALIZED ") && comment != kOurColumn;
  }
};
using StoredColumns = std::vector<StoredColumn>;

[[nodiscard]] const StoredColumn* find_column(const StoredColumns& columns, std::string_view name);
[[nodiscard]] StoredColumn exact_column();
// One that walferry adds. `value` is its default, if it has one.
[[nodiscard]] StoredColumn own_column(std::string_view name, std::string type,
                                      std::string_view value = {});

// The three columns that a pipe adds to a table, in its order, as walferry fills them. Each version
// is higher by `base`.
constexpr std::string_view kPipeVersion = "_peerdb_version";
[[nodiscard]] StoredColumns pipe_columns(std::uint64_t base);

struct Design {
  std::vector<StoredType> types;  // Of the spec's columns.
  StoredColumns columns;          // Those and walferry's own.
  std::vector<std::string> order;
  std::string partition_by;
  bool nullable_order = false;
  // Tables with the same layout agree on which rows replace which.
  std::string layout;
  // As in "index_granularity = 1024". They take the place of walferry's own.
  std::vector<std::string> settings;
  // As in "INDEX ..." or "CONSTRAINT ...".
  std::vector<std::string> indexes;
  // No row replaces another.
  bool keeps_versions = false;

  [[nodiscard]] bool has_exact() const {
    return std::ranges::any_of(columns, &StoredColumn::is_exact);
  }
};

// Throws kConfig for a type override or a column name that cannot work. Default types depend on
// the server, which can change under a table. So a column that is among the `present` ones keeps
// its type, if some server would have given it that.
[[nodiscard]] Design design_table(const TableSpec& spec, const Features& features,
                                  const StoredColumns& present = {});
// Whether a table with that layout is ordered or partitioned by the column.
[[nodiscard]] bool is_in_layout(std::string_view layout, const std::string& name);
// The type like `stored` that the spec's column gets on some server, if there is one.
[[nodiscard]] std::optional<StoredType> type_like(const StoredType& stored, const TableSpec& spec,
                                                  std::size_t position);

// In an adopted table, a column whose comment ends in this has a type that the user chose for the
// pipe. It stays though it is narrower than the source's, until that one changes.
[[nodiscard]] std::string chosen_note(const Column& column);
// For the table that replaces an adopted one: with its further columns, and all in its order.
[[nodiscard]] Design in_order_of(Design design, const StoredColumns& present);

[[nodiscard]] std::vector<std::string> column_names(const TableSpec& spec);
[[nodiscard]] std::vector<std::string> key_names(const TableSpec& spec);
// The columns of ORDER BY.
[[nodiscard]] std::vector<std::string> order_names(const TableSpec& spec);
// The condition for the rows that are the spec's, which in a unified table are not all.
[[nodiscard]] std::string own_rows(const TableSpec& spec);
// Those of them whose version is lower.
[[nodiscard]] std::string rows_below(const TableSpec& spec, Version version);
// The expression that picks a row's shard. It depends on the key alone.
[[nodiscard]] std::string shard_expression(const std::vector<std::string>& key);
// What a key column's type becomes where sources share it: ClickHouse cannot widen it later.
[[nodiscard]] StoredType roomy(StoredType type);

// An expression for `value` in the type `to`. Two enums can number one label differently.
[[nodiscard]] std::string converted(const std::string& value, const StoredType& to);
// What goes into a hash key for a key column's `value`: of an enum, the label and not its number.
[[nodiscard]] std::string hashed(const std::string& value, const StoredType& type);

// Whether a column of type `actual` serves for one that should be `wanted`. An enum does if it has
// those labels in that order, and perhaps others, as it does after one was renamed.
[[nodiscard]] bool serves(std::string_view actual, std::string_view wanted);
// Whether it holds every value of that type, as a wider one does too.
[[nodiscard]] bool holds_all_of(std::string_view actual, std::string_view wanted);
// Whether the comment of `present`, one of the `actual` columns, shows that it was not made as
// `wanted` is: for this source column. A comment of the user's own tells nothing.
[[nodiscard]] bool misnumbered(const StoredColumn& present, const StoredColumn& wanted,
                               const StoredColumns& actual);
// Whether the user made the table, whose columns then have no comments to go by.
[[nodiscard]] bool made_by_user(const StoredColumns& actual);
// Why these columns are not the design's; empty if they are. The user's own additions may stay.
[[nodiscard]] std::string describe_misfit(const StoredColumns& actual, const Design& design);

// An expression for what PostgreSQL's `text` is stored as. None if that is not the same value.
[[nodiscard]] std::optional<std::string> exact_value(const Codec& codec, std::string_view text);
// What the rows that are older than a column read in it.
struct Backfill {
  std::string column;
  // An expression. Empty for NULL and for an empty array.
  std::string value;
  // What they need in kExactColumn, where `value` only stands in for theirs.
  std::optional<std::string> exact;

  [[nodiscard]] std::string clause() const { return value.empty() ? "" : "DEFAULT " + value; }
};
// None if only a reload can give it to them.
[[nodiscard]] std::optional<Backfill> backfill_of(const Column& column, const Codec& codec);

// For `check`: the overrides under which a value would be lost, or would stop the table.
[[nodiscard]] std::vector<std::string> describe_risks(const TableSpec& spec, const Design& design);
// See TableCatalog::gains.
[[nodiscard]] std::vector<std::string> columns_that_gain(const TableSpec& spec,
                                                         const Features& features);

}  // namespace walferry::clickhouse
