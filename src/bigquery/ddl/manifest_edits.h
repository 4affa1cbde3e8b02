#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "bigquery/ddl/manifest.h"
#include "bigquery/ddl/member_design.h"
#include "bigquery/encoding/encoder.h"

// How a load and a change of columns change a manifest. No I/O. Every step can be repeated.
namespace walferry::bigquery {

// Readies a load, and returns its table: the live one if it fits or can be widened, and otherwise
// `fresh`. Throws kConfig for a view that is someone else's, or members that the spec does not fit.
[[nodiscard]] TableName admit(Manifest& manifest, const TableSpec& asked, const TableName& fresh);
// After `admit` has refused a member of a unified table. Notes which of its columns have other
// types by now, so that they stand in no other member's way.
void note_outdated(Manifest& manifest, const TableSpec& spec);
// As `admit` for a history, whose table is `fresh` only if it has none.
[[nodiscard]] TableName admit_history(Manifest& manifest, const TableSpec& spec,
                                      const TableName& fresh, const TableName& announcements);
// False, with nothing changed, if only a reload can take `table` from one spec to the other.
[[nodiscard]] bool evolve(Manifest& manifest, const TableName& table, const TableSpec& from,
                          const TableSpec& to);
// Whether `evolve` from the spec to itself would succeed and change nothing.
[[nodiscard]] bool is_evolved(const Manifest& manifest, const TableName& table,
                              const TableSpec& spec);

// The table that a new generation needs, without its description.
[[nodiscard]] TableDefinition define_table(ViewKind kind, const Generation& generation);

// How the spec's rows are written to the member's fields; none if a column has no place there.
[[nodiscard]] std::optional<RowFormat> row_format(const TableSpec& spec, const Member& member);

}  // namespace walferry::bigquery
