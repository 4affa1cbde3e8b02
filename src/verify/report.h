#pragma once

#include <string>

#include "verify/verdict.h"

// What `verify` prints: text for people, table by table, or one JSON document for scripts.
namespace walferry::verify {

[[nodiscard]] std::string table_text(const TableVerdict& table);
// What follows the tables. `repaired` says whether a repair was tried.
[[nodiscard]] std::string summary_text(const Verdict& verdict, bool repaired);
[[nodiscard]] std::string verdict_json(const Verdict& verdict);

}  // namespace walferry::verify
