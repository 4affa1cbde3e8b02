#pragma once

#include <string>

#include "check/checkup.h"
#include "verify/verdict.h"

// The reports of `check` and `verify`, for people.
namespace walferry::inspect {

[[nodiscard]] std::string finding_text(const Finding& finding);
// With `plan` it is SQL, and the findings are its comments.
[[nodiscard]] std::string checkup_text(const Checkup& checkup, bool plan);

[[nodiscard]] std::string table_text(const TableVerdict& table);
// What follows the tables. `repaired` says whether a repair was tried.
[[nodiscard]] std::string summary_text(const Verdict& verdict, bool repaired);

}  // namespace walferry::inspect
