#pragma once

#include <optional>
#include <string>

#include "plan/desired_table.h"
#include "state/record.h"

// What it takes to get from a table's stored state to what is wanted now. No I/O.
namespace walferry {

// Why only a reload can do it; none if every change is certain to have left the rows as they are,
// or to have come by the stream.
[[nodiscard]] std::optional<std::string> reason_to_reload(const TableRecord& state,
                                                          const DesiredTable& desired);

// Whether a reload costs less than asking the source about all of the copy's keys, as it does if
// they are hashed. It is no way out for a table that keeps rows.
[[nodiscard]] bool reloads_to_check_keys(const TableSpec& spec, Keeps keeps);

// Whether the changes from before a reload can be written as rows of the wanted spec.
[[nodiscard]] bool takes_older_changes(const TableRecord& state, const DesiredTable& desired);

// Whether the text of a value of one type is also one of the other.
[[nodiscard]] bool reads_as(const Type& from, const Type& to);
[[nodiscard]] bool needs_ddl(const TableRecord& state, const DesiredTable& desired);

[[nodiscard]] postgres::KeyRegion keys_of(const TableRecord& state, postgres::Oid leaf);

// Whether the copy needs nothing but the stream.
[[nodiscard]] bool is_up_to_date(const TableRecord& state, const DesiredTable& desired);

// Takes the state to what is desired, noting the DDL and the work on leaves that are left to do.
// That takes no reason to reload or, for a stale table, that it takes older changes. `position` is
// above the changes. Returns whether the state changed.
bool take_up(TableRecord& state, const DesiredTable& desired, Lsn position);

}  // namespace walferry
