#pragma once

#include <algorithm>
#include <string>
#include <vector>

#include "bigquery/ddl/manifest.h"
#include "bigquery/encoding/encoder.h"

// A bytea in a key used to be stored as its text. Readers' queries count on that type, so a table
// that has it keeps it, through reloads too. These give the spec as if it asked for that.
namespace walferry::bigquery {

[[nodiscard]] inline TableSpec with_text_keys_where(TableSpec spec, const auto& is_text) {
  for (const std::size_t position : spec.key) {
    Column& column = spec.columns[position];
    if (column.type.kind == Kind::kBytes && column.type_override.empty() && is_text(position)) {
      column.type_override = type_name({Scalar::kString});
    }
  }
  return spec;
}

// For the table that a target writes to.
[[nodiscard]] inline TableSpec with_text_keys(const TableSpec& spec, const RowFormat& format) {
  return with_text_keys_where(
      spec, [&](std::size_t position) { return format.slots[position].field.type == FieldType{}; });
}

// For the table that readers have, if they have one. A table that is being retyped keeps nothing.
[[nodiscard]] inline TableSpec with_text_keys(const TableSpec& spec, const Manifest& manifest) {
  const Member* member = find_member(manifest.live.members, spec.record_source.value_or(""));
  if (member == nullptr || member->native_types != spec.native_types) return spec;
  const std::vector<std::string> names = column_names(spec);
  return with_text_keys_where(spec, [&](std::size_t position) {
    return std::ranges::any_of(member->key, [&](std::size_t place) {
      const MemberColumn& stored = member->columns[place];
      return stored.name == names[position] && stored.field.type == FieldType{} &&
             stored.source_type == spec.columns[position].type.name;
    });
  });
}

}  // namespace walferry::bigquery
