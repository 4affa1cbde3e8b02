#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "bigquery/client/rest.h"
#include "bigquery/ddl/manifest.h"
#include "bigquery/ddl/member_design.h"
#include "bigquery/encoding/encoder.h"

// How each step in a table's life changes its manifest. No I/O. Every step can be repeated.
namespace walferry::bigquery {

// Readies a load, and returns its table: the live one if it fits or can be widened, and otherwise
// `fresh`. Throws kConfig for a view that is someone else's, or members that the spec does not fit.
[[nodiscard]] TableName admit(Manifest& manifest, const TableSpec& asked, const TableName& fresh);
// The same for a history, whose table is `fresh` only if it has none.
[[nodiscard]] TableName admit_history(Manifest& manifest, const TableSpec& spec,
                                      const TableName& fresh, const TableName& announcements);
// False, with nothing changed, if only a reload can take `table` from one spec to the other.
[[nodiscard]] bool evolve(Manifest& manifest, const TableName& table, const TableSpec& from,
                          const TableSpec& to);
// Whether `evolve` from the spec to itself would succeed and change nothing.
[[nodiscard]] bool is_evolved(const Manifest& manifest, const TableName& table,
                              const TableSpec& spec);
// Makes `table` the live one, and raises the spec's floor. `now` is in Unix seconds.
void expose_table(Manifest& manifest, const TableName& table, const TableSpec& spec, Version floor,
                  std::int64_t now);
// Gives `table`, if it is live, the spec's max_staleness. That is not turned on until one interval
// after its rows replaced others, or readers could be shown it as it was before its load ended.
void allow_staleness(Manifest& manifest, const TableName& table, const TableSpec& spec,
                     std::int64_t now);
void join_union(Manifest& manifest, const TableName& name, const std::string& hash_key,
                const std::string& record_source, const TableSpec& member);
void remove_member(Manifest& manifest, const std::string& record_source);

// The table that a new generation needs, without its description.
[[nodiscard]] TableDefinition define_table(ViewKind kind, const Generation& generation);

// How the spec's rows are written to the member's fields; none if a column has no place there.
[[nodiscard]] std::optional<RowFormat> row_format(const TableSpec& spec, const Member& member);

}  // namespace walferry::bigquery
