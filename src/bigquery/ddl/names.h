#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "model/schema.h"
#include "model/typing.h"
#include "model/version.h"

// What things are called in BigQuery, and how they are written in GoogleSQL.
namespace walferry::bigquery {

// The columns that walferry adds to its tables. No source column's field starts with `_`.
inline constexpr const char* kRecordSource = "record_source";
inline constexpr const char* kVersionField = "_version";
// The highest column id that the writer knew, which tells rows that predate a column.
inline constexpr const char* kLastColumnField = "_last_column";
// A JSON object with PostgreSQL's text for each value that its field cannot hold, by the field's
// name. The view has the same by the columns' names.
inline constexpr const char* kExactField = kExactColumn.data();
// The last part of a key whose values may not fit: empty, or the text of those that do not.
inline constexpr const char* kExactKeyField = "_exact_key";
// A history's table has these too, and kValidFrom. See history/version_sql.h.
inline constexpr const char* kChainField = "_chain";
inline constexpr const char* kNumberField = "_number";
inline constexpr const char* kEventField = "_event";
// Before an enum column's name, in the view: the place of its value among the labels.
inline constexpr const char* kOrderPrefix = "_order_";

// A legal name stays as it is. In any other, `_` replaces what is not allowed, and a hash of the
// whole keeps tables and columns distinct.
[[nodiscard]] std::string dataset_name(std::string_view name);
[[nodiscard]] TableName view_name(const TableName& name);
[[nodiscard]] TableName function_name(const TableName& name);
[[nodiscard]] std::string column_name(std::string_view name);
// As column_name, and distinct even when case is ignored.
[[nodiscard]] std::vector<std::string> column_names(const TableSpec& spec);
[[nodiscard]] std::string fold_case(std::string_view name);

// A short ASCII identifier that resembles `name`, for use behind a view.
[[nodiscard]] std::string plain_name(std::string_view name);
// A name in `dataset` for the table behind a view. None is used twice: BigQuery loses track of a
// table that takes a dropped one's name.
[[nodiscard]] TableName fresh_table_name(const std::string& dataset, const TableName& view);
// The same for one that the rows of `origin` move to. It starts with that name.
[[nodiscard]] TableName moved_table_name(const std::string& dataset, const TableName& origin);
// Undoes TableName::text, for a name that is legal in BigQuery.
[[nodiscard]] TableName split_name(std::string_view text);

[[nodiscard]] std::string quote_name(std::string_view name);
[[nodiscard]] std::string quote_table(std::string_view project, const TableName& name);
[[nodiscard]] std::string quote_text(std::string_view text);

// Throws kRejected. `known_as` is the user's name for the copy.
[[noreturn]] void fail_as_gone(std::string_view known_as, const TableName& table);

// Both the sequence number and the version column. As text, it sorts like the version.
[[nodiscard]] std::string format_version(Version version);
// Throws kRejected.
[[nodiscard]] Version parse_version(std::string_view text);

}  // namespace walferry::bigquery
