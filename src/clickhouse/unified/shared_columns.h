#pragma once

#include <string>
#include <vector>

#include "clickhouse/ddl/design.h"
#include "clickhouse/ddl/records.h"

// How the members of a unified table or union view share columns. No I/O.
namespace walferry::clickhouse {

[[nodiscard]] Member make_member(const TableSpec& spec, const Design& design);

// The message for a column on which two members cannot agree.
[[nodiscard]] std::string describe_type_conflict(const TableName& unified,
                                                 const std::string& column, const Member& one,
                                                 const Member& other);

// Throws kConfig if two members that are to make a new table together cannot.
void check_compatible(const TableSpec& spec, const TableSpec& peer, const Features& features);

// The ALTER TABLE commands that bring the `actual` columns a step closer to holding the member's
// rows; none if they do. They are safe even if another process changes the table first: then they
// do nothing, or fail with kIllegalColumn. Throws kConfig where that would damage one of `others`.
[[nodiscard]] std::vector<std::string> plan_widening(const TableSpec& spec, const Design& design,
                                                     const StoredColumns& actual,
                                                     const std::vector<Member>& others);

}  // namespace walferry::clickhouse
