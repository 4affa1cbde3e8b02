#pragma once

#include <string_view>

#include "model/schema.h"

// A table has one of three typings; TableSpec::native_types and `pipe_types` say which.
//
// The first release kept most types as text, and lost the values that a native type could not hold.
// A table that it stored keeps that typing until `resync --retype`. Its spec is `text_typed`, and a
// destination must store its rows exactly as that release did.
//
// A table that was adopted from a ClickPipes or PeerDB pipe keeps its types, its further columns
// and the pipe's forms of values for good. Its spec is `pipe_typed`.
//
// Any other table gets types that sum, sort and compare as the source's do. Where such a type
// cannot hold a value, the column has the nearest that it can, and the row's kExactColumn has
// PostgreSQL's text under the column's name.
namespace walferry {

// `SELECT *` from a `_current` view leaves it out.
constexpr std::string_view kExactColumn = "_exact";
// The text in there for a NULL in a column that cannot be NULL, as an array cannot.
constexpr std::string_view kExactNull = "NULL";

// The spec as the first release would have made it.
[[nodiscard]] inline TableSpec text_typed(TableSpec spec) {
  spec.native_types = false;
  spec.text_arrays = false;
  for (Column& column : spec.columns) {
    column.type.form = Form::kPlain;
    column.type.modifier = 0;
    column.type.labels.clear();
  }
  return spec;
}

[[nodiscard]] inline TableSpec pipe_typed(const TableSpec& wanted) {
  TableSpec spec = text_typed(wanted);
  for (std::size_t at = 0; at < spec.columns.size(); ++at) {
    const Form form = wanted.columns[at].type.form;
    if (form == Form::kInterval || form == Form::kHstore) spec.columns[at].type.form = form;
  }
  spec.pipe_types = spec.native_arrays = true;
  // Its readers use the table, where no overlay shows.
  spec.clickpipes_columns = spec.fresh = false;
  return spec;
}

// `wanted`, which has native types, in the typing of a table that is stored as `stored`.
[[nodiscard]] inline TableSpec typed_like(const TableSpec& stored, TableSpec wanted) {
  if (stored.pipe_types) return pipe_typed(wanted);
  return stored.native_types ? std::move(wanted) : text_typed(std::move(wanted));
}

// Whether `resync --retype` would give it native types.
[[nodiscard]] inline bool awaits_retyping(const TableSpec& spec) {
  return !spec.native_types && !spec.pipe_types;
}

// Whether the type's native form is an array or a map, which cannot be NULL.
[[nodiscard]] inline bool is_collection(const Type& type) {
  return type.array || type.form == Form::kVector || type.form == Form::kHstore;
}

// Whether arrays outside the key become the destination's arrays.
[[nodiscard]] inline bool has_native_arrays(const TableSpec& spec) {
  return spec.native_arrays || (spec.native_types && !spec.text_arrays);
}

}  // namespace walferry
