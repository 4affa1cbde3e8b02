#pragma once

#include "plan/desired_table.h"
#include "state/record.h"

// What it takes for the rows that a copy keeps to outlast its reloads; see KeptRecord. No I/O.
namespace walferry {

[[nodiscard]] inline Keeps keeps_by(const TableConfig& settings) {
  return {.deleted = settings.on_delete == OnRemoval::kIgnore,
          .truncated = settings.truncate == OnRemoval::kIgnore,
          .dropped = settings.drop_partition == OnRemoval::kIgnore};
}

// `drop_partition` means nothing for a table that has never had one.
[[nodiscard]] Keeps keeps_of(const TableRecord& record, const DesiredTable& desired);

// Before the record takes the desired shape, which was seen below `position`. Notes among which
// keys rows may have been kept and, for a stale record, the leaves that are gone. Returns whether
// the record changed.
bool note_kept_rows(TableRecord& record, const DesiredTable& desired, Version position);

// For each column of `to`, the place in `from` of the one that has its values, or past the end.
// Within one source table columns go by their ids, and otherwise by their names. None has the
// values of a column that is hashed otherwise, unless their hashes can be made from it.
[[nodiscard]] std::vector<std::size_t> match_columns(const TableSpec& from, const TableSpec& to,
                                                     bool same_table);

// `spec`, for a table that may have to take the rows of the record's earlier ones. Throws kConfig
// if those cannot be told apart in it.
[[nodiscard]] TableSpec with_room_for_kept_rows(TableSpec spec, const TableRecord& record,
                                                postgres::Oid source);

// Where the record's rows must be copied before its unified table is readied for `spec`, as they
// would lose values there. None if there is no need. `position` makes the name a new one.
[[nodiscard]] std::optional<TableSpec> stash_for(const TableRecord& record, const TableSpec& spec,
                                                 postgres::Oid source, const std::string& database,
                                                 Lsn position);
// For FanIn::withdraw: the columns of the record's stash that are now excluded, or hashed
// otherwise. None while its unified table has rows that are in no stash.
[[nodiscard]] std::vector<Column> withdrawn_columns(const TableRecord& record,
                                                    const DesiredTable& desired);

[[nodiscard]] TableSpec as_stash(TableSpec member, TableName name);

}  // namespace walferry
