#pragma once

#include <string>
#include <vector>

#include "clickhouse/ddl/design.h"
#include "clickhouse/ddl/records.h"
#include "destination/fan_in.h"

// How the members of a unified table or union view share columns. No I/O.
namespace walferry::clickhouse {

[[nodiscard]] Member make_member(const TableSpec& spec, const Design& design);

// For destination/fan_in.h.
[[nodiscard]] std::string key_text(const Member& member);
[[nodiscard]] inline const std::string& matching_name(const Member::Claim& claim) {
  return claim.name;
}
[[nodiscard]] std::string type_text(const Member::Claim& claim);
[[nodiscard]] std::optional<Member::Claim> widened(Member::Claim claim, const Member::Claim& other);

// Throws kConfig if two members that are to make a new table together cannot.
void check_compatible(const TableSpec& spec, const TableSpec& peer, const Features& features);

// The ALTER TABLE commands that bring the `actual` columns a step closer to holding the member's
// rows; none if they do. They are safe even if another process changes the table first: then they
// do nothing, or fail with kIllegalColumn. Throws kConfig where that would damage one of `others`.
[[nodiscard]] std::vector<std::string> plan_widening(const TableSpec& spec, const Design& design,
                                                     const StoredColumns& actual,
                                                     const std::vector<Member>& others);

}  // namespace walferry::clickhouse
