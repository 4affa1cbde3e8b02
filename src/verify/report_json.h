#pragma once

#include <string>

#include "check/checkup.h"
#include "verify/verdict.h"

// The reports of `check` and `verify`, for scripts. Add fields, never change one.
namespace walferry::inspect {

[[nodiscard]] std::string checkup_json(const Checkup& checkup, bool plan);
[[nodiscard]] std::string verdict_json(const Verdict& verdict);

}  // namespace walferry::inspect
