#pragma once

#include <string>

#include "destination/key_list.h"
#include "model/row_batch.h"

// The source's keys as they wait for the comparison. Few are ever named, so one that is a single
// number is not turned into its text until then.
namespace walferry::verify {

[[nodiscard]] KeyList source_keys(const TableSpec& spec, const RowBatch& rows);
// For one of those; as join_key gives it.
[[nodiscard]] std::string source_key_text(const TableSpec& spec, std::string key);

}  // namespace walferry::verify
