#pragma once

#include <cstdint>
#include <string>

#include "bigquery/ddl/manifest.h"

// How a manifest changes as rows are hidden from readers, and then removed. No I/O.
// Every step can be repeated. `now` is in Unix seconds.
namespace walferry::bigquery {

// Makes `table` the live one, and raises the spec's floor.
void expose_table(Manifest& manifest, const TableName& table, const TableSpec& spec, Floor floor,
                  std::int64_t now);
// The member's rows below `floor` have been deleted, so the view need not hide them.
void note_swept(Generation& generation, const std::string& record_source, Version floor,
                std::int64_t now);

// Makes queries see every row that has been written.
void end_staleness(Generation& generation, std::int64_t now);
// Whether the table lacks the spec's max_staleness, and may get it. That takes one interval after
// its rows replaced others, or readers could be shown it as it was before.
[[nodiscard]] bool is_staleness_due(const Manifest& manifest, const TableName& table,
                                    const TableSpec& spec, std::int64_t now);
// Gives it the spec's, if it has another or that is due.
void allow_staleness(Manifest& manifest, const TableName& table, const TableSpec& spec,
                     std::int64_t now);

// Begins to move a table of one source to `fresh`, which is to get only its live rows. A move that
// has begun at the same floor goes on.
void begin_move(Manifest& manifest, const TableName& fresh);

}  // namespace walferry::bigquery
